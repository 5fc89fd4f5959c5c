"""What the active agent sees of its thread."""

from jiuwen_bus.board.board import Board
from jiuwen_bus.events import SwarmTurnEnded
from jiuwen_bus.phrases import Voice, phrase
from jiuwen_leader.swarm.rules import SwarmRules
from jiuwen_teammate.prompts import sections


def show_handoff(part: SwarmTurnEnded, voice: Voice) -> str:
    """Put a handoff into words, for the next agent or for the person who is to approve it."""
    assert part.handoff
    note = part.handoff
    lists = {
        "approval.handoff_done": note.completed,
        "approval.handoff_evidence": note.evidence_ids,
        "approval.handoff_open": note.open_questions,
    }
    lines = [voice("approval.handoff", sender=part.sender, target=note.target, reason=note.reason)]
    lines += [voice(code, items="; ".join(items)) for code, items in lists.items() if items]
    if note.allowed_scopes is not None:
        lines.append(voice("approval.handoff_scopes", scopes=note.allowed_scopes or phrase("common.none")))
    if note.return_to:
        lines.append(voice("approval.handoff_return", agent=note.return_to))
    return "\n".join(lines)


def _show_parts(parts: list[SwarmTurnEnded], agent: str, rules: SwarmRules) -> str:
    lines = []
    for part in parts:
        for_agent = part.handoff is not None and part.handoff.target == agent
        for finding in part.findings:
            if part.sender == agent or rules.share == "everything" or (finding.passed_on and for_agent):
                lines.append(f"[{part.sender} called {finding.call}] {finding.text}")
        if part.handoff and (for_agent or rules.share != "note"):
            lines.append(show_handoff(part, Voice()))
    return "\n".join(lines)


def exchanges(board: Board, agent: str, rules: SwarmRules) -> list[tuple[str, str]]:
    """Return each message of the thread with its reply. The last is the present one, which has none yet."""
    rounds = [(past.number, past.goal, past.answer) for past in board.past] + [
        (board.current.number, board.current.goal, "")
    ]
    seen = []
    for number, message, answer in rounds:
        parts = board.thread.parts.get(number, [])
        if rules.share == "note":  # only what was said to the agent itself
            first = parts[0].sender if parts else agent
            message, answer = (
                message if first == agent else "",
                answer if not parts or parts[-1].sender == agent else "",
            )
        if text := sections(message, _show_parts(parts, agent, rules)):
            seen.append((text, answer or "(Another agent took over.)"))
    return seen
