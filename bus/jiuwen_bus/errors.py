"""Errors that reach a person, as one line with the way out."""

from collections.abc import Iterator
from contextlib import contextmanager


class TeamError(Exception):
    """Something outside the program failed: a bus, a disk, a provider."""

    exit_status = 1


class UsageError(TeamError):
    """The call or the settings are wrong."""

    exit_status = 2


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional library, so that its absence names the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the `{extra}` extra. In the project's folder, run: pip install '.[{extra}]'"
        ) from error
