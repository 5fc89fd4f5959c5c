"""`jiuwen-team`. Each command imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from importlib import import_module
from typing import Annotated

from typer import Exit, Option

from jiuwen_team.basics import Phrase, TeamError, phrase
from jiuwen_team.cli.options import app
from jiuwen_team.cli.voice import say, voice

for _commands in ("rounds", "steering", "inspection", "contents", "setup", "serving"):
    import_module(f"jiuwen_team.cli.{_commands}")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jiuwen-team {import_module('importlib.metadata').version('jiuwen-team')}")
        raise Exit


@app.callback()
def _before(
    version: Annotated[bool, Option("--version", callback=_print_version, help=say("help.version"))] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _tell(record.msg if isinstance(record.msg, Phrase) else record.getMessage())


def _tell(text: Phrase | str) -> None:
    from jiuwen_team.views.text import printable

    print(printable(voice().say(text)), file=sys.stderr, flush=True)


def main() -> None:
    gc.set_threshold(50_000)  # at the usual 700, collecting takes a tenth of a wide round
    atexit.register(gc.freeze)  # and nothing need be collected at the end
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    logger = logging.getLogger("jiuwen_team")
    logger.addHandler(_Notes())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    # nats-py makes asyncio say this whenever a server closes a connection with TLS.
    logging.getLogger("asyncio").addFilter(lambda record: "eof_received" not in str(record.msg))
    try:
        app(prog_name="jiuwen-team")
    except TeamError as error:
        _tell(phrase("cli.error", cause=error))
        sys.exit(error.exit_status)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        cause = f"{error.strerror}: {error.filename}" if error.filename else error.strerror or error
        _tell(phrase("cli.error", cause=f"{cause}."))
        sys.exit(1)
