"""The commands that steer a round from another terminal."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jiuwen_bus.privacy import ROOT
from jiuwen_team.cli.inspection import shown_requests
from jiuwen_team.cli.options import Options, command

if TYPE_CHECKING:
    from jiuwen_bus.board.live import LiveBoard
    from jiuwen_team.swarm import Swarm, SwarmReply

Words = Annotated[
    list[str] | None, Argument(metavar="[REQUEST] [TEXT]", help="The request, or its task; and a remark.")
]
Thread = Annotated[str | None, Option(metavar="ID", help="A swarm's thread, in place of the team's round.")]


async def _steer(options: Options, act: Callable[["LiveBoard"], Awaitable[str]]) -> None:
    from jiuwen_team.config.paths import connected

    async with connected(options.folder, options.address()) as bus:
        said = await act(bus)
    options.show({"message": said}, said)


@command()
async def send(
    options: Options,
    text: Annotated[list[str], Argument(help="It may begin with @member.")],
    thread: Thread = None,
) -> None:
    """Give the leader or a member a correction, or answer a question."""
    from jiuwen_leader import steering

    if thread:
        return await _in_thread(options, thread, lambda swarm, name: swarm.answer(" ".join(text), name))
    return await _steer(options, lambda bus: steering.send(bus, " ".join(text), shown=shown_requests(options.folder)))


@command()
async def stop(options: Options) -> None:
    """Give the round up, and keep what it has done."""
    from jiuwen_leader import steering

    await _steer(options, steering.stop)


@command()
async def approve(options: Options, words: Words = None, thread: Thread = None) -> None:
    """Allow the plan or the call that waits for you."""
    await _decide(options, True, " ".join(words or ()), thread)


@command()
async def deny(options: Options, words: Words = None, thread: Thread = None) -> None:
    """Refuse the plan or the call that waits for you, and say why."""
    await _decide(options, False, " ".join(words or ()), thread)


async def _decide(options: Options, approved: bool, text: str, thread: str | None) -> None:
    from jiuwen_leader import steering
    from jiuwen_leader.requests import Decision

    decision = Decision(approved, text, shown=shown_requests(options.folder))
    if thread:
        await _in_thread(options, thread, lambda swarm, name: swarm.decide(name, decision))
    else:
        await _steer(options, lambda bus: steering.decide(bus, decision))


async def _in_thread(options: Options, thread: str, act: Callable[["Swarm", str], Awaitable["SwarmReply"]]) -> None:
    from jiuwen_team.chat.state import find_thread
    from jiuwen_team.swarm import Swarm
    from jiuwen_team.views.text import how_to_decide

    team, name = find_thread(Path(ROOT), thread, options.team)
    reply = await act(Swarm(name=team, model=options.model, bus=options.bus, config=options.config), name)
    waiting = [reply.reason, how_to_decide(reply.request)] if reply.request else []
    options.show(reply, reply.text, *waiting)
