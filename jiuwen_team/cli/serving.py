"""The command that serves the web page and the HTTP API."""

from typing import Annotated
from urllib.parse import quote

from typer import Option

from jiuwen_bus.extras import needs_extra
from jiuwen_team.cli.options import Options, command
from jiuwen_team.cli.rounds import WORKING


@command(*WORKING)
async def serve(
    options: Options,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8765,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name that browsers reach it by. Repeatable.")
    ] = None,
) -> None:
    """Run many teams at once, behind a web page and an HTTP API."""
    with needs_extra("serve", "The server"):
        from jiuwen_team.web.server import run_server

    def announce(address: str, token: str) -> None:
        link = f"{address}/?token={token}" + (f"#/{quote(options.team)}" if options.team else "")
        options.show({"link": link, "address": address, "token": token}, f"Open {link}")

    options.build()  # wrong settings are refused at the start
    await run_server(options.arguments(), host, port, allow_host or [], announce)
