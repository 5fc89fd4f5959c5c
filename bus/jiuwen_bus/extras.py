"""The optional parts of the installation."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from jiuwen_bus.errors import UsageError
from jiuwen_bus.phrases import Phrase


def install_command(extra: str) -> str:
    """Return the command that adds an extra. This Python's own pip finds the project already installed."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"jiuwen-team[{extra}]"])


@contextmanager
def needs_extra(extra: str, purpose: Phrase | str) -> Iterator[None]:
    """Wrap the import of an optional library, so that its absence names the command that installs it."""
    try:
        yield
    except ImportError as error:
        raise UsageError(
            "common.needs_extra", remedy="install", purpose=purpose, extra=extra, command=install_command(extra)
        ) from error
