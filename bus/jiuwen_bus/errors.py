"""Errors that reach a person, as one line with the way out."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class TeamError(Exception):
    """Something outside the program failed: a bus, a disk, a provider."""

    exit_status = 1


class UsageError(TeamError):
    """The call or the settings are wrong."""

    exit_status = 2


def install_command(extra: str) -> str:
    """This Python's own pip finds the project installed, from wherever that was, and adds only what the extra needs."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"jiuwen-team[{extra}]"])


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional library, so that its absence names the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise UsageError(f"{purpose} needs the `{extra}` extra. Run: {install_command(extra)}") from error
