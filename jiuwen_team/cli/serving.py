"""The command that serves the web page and the HTTP API."""

from typing import Annotated
from urllib.parse import quote

from typer import Option

from jiuwen_team.basics import needs_extra, phrase
from jiuwen_team.cli.options import Options, command
from jiuwen_team.cli.rounds import WORKING
from jiuwen_team.cli.voice import say


@command("help.serve", *WORKING)
async def serve(
    options: Options,
    host: Annotated[str, Option(metavar="ADDRESS", help=say("help.host"))] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help=say("help.port"))] = 8765,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help=say("help.allow_host"))] = None,
) -> None:
    from jiuwen_team.client import Teams

    with needs_extra("serve", phrase("web.the_server")):
        from jiuwen_team.web.server import run_server

    def announce(address: str, token: str) -> None:
        link = f"{address}/?token={token}" + (f"#/{quote(options.team)}" if options.team else "")
        options.show({"link": link, "address": address, "token": token}, phrase("cli.open", link=link))

    teams = Teams(options.for_teams().loaded())
    teams.client(options.name).check()
    await run_server(teams, host, port, allow_host or [], announce)
