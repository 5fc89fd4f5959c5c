"""The commands that steer a round from another terminal."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jiuwen_team.cli.inspection import seen_requests, thread_client
from jiuwen_team.cli.options import Options, command
from jiuwen_team.cli.voice import say

if TYPE_CHECKING:
    from jiuwen_team import SwarmReply

Words = Annotated[list[str] | None, Argument(metavar="[REQUEST] [TEXT]", help=say("help.request"))]
Thread = Annotated[str | None, Option(metavar="ID", help=say("help.thread"))]


@command("help.send")
async def send(
    options: Options,
    text: Annotated[list[str], Argument(help=say("help.send_text"))],
    thread: Thread = None,
) -> None:
    if thread:
        _show_reply(options, await thread_client(options, thread).answer_user(" ".join(text)))
    else:
        client = options.client()
        options.tell(await client.send(" ".join(text), seen=seen_requests(client)))


@command("help.stop")
async def stop(options: Options) -> None:
    options.tell(await options.client().stop())


@command("help.approve")
async def approve(options: Options, words: Words = None, thread: Thread = None) -> None:
    await _decide(options, True, " ".join(words or ()), thread)


@command("help.deny")
async def deny(options: Options, words: Words = None, thread: Thread = None) -> None:
    await _decide(options, False, " ".join(words or ()), thread)


async def _decide(options: Options, approved: bool, text: str, thread: str | None) -> None:
    from jiuwen_team.client import Decision

    client = options.client()
    decision = Decision(approved, text, seen=seen_requests(client))
    if thread:
        _show_reply(options, await thread_client(options, thread).answer(decision))
    else:
        options.tell(await client.answer(decision))


def _show_reply(options: Options, reply: "SwarmReply") -> None:
    from jiuwen_team.views.text import how_to_decide

    waiting = (reply.reason, how_to_decide(reply.request)) if reply.request else ()
    options.show(reply, reply.text, *waiting)
