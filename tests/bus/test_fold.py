"""Writers decide on boards that lag behind, and their events reach the log late, twice and in any order."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from jiuwen_bus import events as ev
from jiuwen_bus.board.board import Board
from jiuwen_bus.board.state import ACTIVE, HOLDING
from jiuwen_bus.errors import UsageError
from jiuwen_bus.types import RoundConfig, Task
from jiuwen_leader.plan import BadPlan, Recruit, check_plan
from jiuwen_leader.steering import reopening

BOARDS = TypeAdapter(Board)


def some_tasks(rng, known, count):
    tasks = []
    for _ in range(count):
        ids = [*known, *(task.id for task in tasks)]
        depends_on = rng.sample(ids, min(len(ids), rng.randint(0, 2)))
        reviewer = "critic" if rng.random() < 0.2 else None
        tasks.append(
            Task(id=f"t{rng.randrange(14)}", title="", description="", depends_on=depends_on, reviewer=reviewer)
        )
    return tasks


def decide(rng, board, process):
    """One of the events that the product's own writers might make of this board."""
    round = board.current
    task = rng.choice([None, *round.tasks.values()])
    try:
        if not task or rng.random() < 0.05:
            cancel = rng.sample(list(round.tasks), min(len(round.tasks), rng.randint(0, 1)))
            recruits = [Recruit(name=name, role="") for name in ("m", "critic")]
            return check_plan(board, round.tasks, recruits, some_tasks(rng, round.tasks, rng.randint(1, 4)), cancel)
        if rng.random() < 0.05:
            return reopening(board, "user", task.id, "")
    except (BadPlan, UsageError):
        return None
    own = {"expects": board.expect(f"task:{task.id}"), "task": task.id}
    if rng.random() < 0.02:
        return ev.LeadAcquired(expects=board.expect("lead"), process=process, host="", setup=RoundConfig())
    if task.claimable:
        return ev.TaskClaimed(**own, member="m", process=process)
    if task.status == "waiting":
        asked = round.unanswered("leader")[0]
        return ev.QuestionAnswered(
            expects=board.expect(f"question:{asked.id}"), question=asked.id, sender="leader", text=""
        )
    if task.process != process:
        return ev.TaskReleased(**own, reason="") if task.process and rng.random() < 0.2 else None
    if task.status == "review":
        return ev.TaskReviewed(**own, accepted=rng.random() < 0.7, feedback="")
    failed, asked = (
        ev.TaskFailed(**own, reason="", final=rng.random() < 0.3),
        ev.QuestionAsked(**own, sender="m", to="leader", text=""),
    )
    return rng.choices([ev.TaskCompleted(**own, summary=process), failed, asked], [6, 1, 1])[0]


def history(seed):
    rng, log, under_way = random.Random(seed), [ev.RoundStarted(round=1, goal="")], []
    boards = {f"p{n}": Board() for n in range(4)}
    for _ in range(600):
        process, board = rng.choice(list(boards.items()))
        for position in range(board.position + 1, max(1, len(log) - rng.randint(0, 3)) + 1):
            board.apply(log[position - 1], position)
        if event := decide(rng, board, process):
            under_way += [event] * rng.choice([1, 1, 2])
        while under_way and rng.random() < 0.7:
            log.append(under_way.pop(rng.randrange(len(under_way))))
    return log


@given(st.integers())
@settings(max_examples=60)
def test_a_task_has_one_owner_and_never_starts_before_its_dependencies(seed):
    board, accepted = Board(), set()
    for position, event in enumerate(history(seed), 1):
        owners = dict(board.round.owned) if board.round else {}
        if board.apply(event, position):
            assert event.id not in accepted
            accepted.add(event.id)
            assert not (isinstance(event, ev.TaskClaimed) and event.task in owners)
            assert not isinstance(event, ev.TaskCompleted) or owners[event.task] == event.summary
        tasks = board.current.tasks
        for task in tasks.values():
            if task.status in {*HOLDING, "ready", "done"}:
                assert all(tasks[name].status == "done" for name in task.spec.depends_on)
            if task.status == "blocked":
                assert any(tasks[name].status != "done" for name in task.spec.depends_on)
            assert board.current.owned.get(task.id) == task.process
        assert board.current.active == sum(task.status in ACTIVE for task in tasks.values())


def test_the_random_histories_hold_both_accepted_and_refused_claims_and_completions():
    """Otherwise the tests around this one would have nothing to check."""
    seen = set()
    for seed in range(20):
        board = Board()
        seen |= {(type(event), board.apply(event, position)) for position, event in enumerate(history(seed), 1)}
    assert seen >= {(kind, accepted) for kind in (ev.TaskClaimed, ev.TaskCompleted) for accepted in (True, False)}


@given(st.integers(), st.integers(1, 100))
@settings(max_examples=30)
def test_replay_gives_the_same_board_from_the_start_or_from_a_snapshot(seed, snapshot_at):
    live, replayed = Board(), Board()
    for position, event in enumerate(history(seed), 1):
        assert live.apply(event, position) == replayed.apply(ev.decode(ev.encode(event)), position)
        if position == snapshot_at:
            replayed = BOARDS.validate_json(BOARDS.dump_json(replayed))
    assert replayed == live
