"""The version of the stored format, and telling a newer release's records from damaged ones."""

from typing import TYPE_CHECKING

from jiuwen_bus.errors import TeamError

if TYPE_CHECKING:
    from pydantic import ValidationError

FORMAT = 2
# What pydantic says of a field, a kind or a choice that it does not know.
_UNKNOWN = {"extra_forbidden", "union_tag_invalid", "literal_error", "unexpected_positional_argument"}


class NewerFormat(TeamError):
    """A newer release wrote this. It is whole, and nothing was changed."""


def check_format(found: str, where: object) -> int:
    """Return a stored format's number. Every format up to this release's can be read."""
    if not (found.isdecimal() and 1 <= int(found) <= FORMAT):
        raise NewerFormat("log.newer_format", remedy="upgrade", where=where, found=found, known=FORMAT)
    return int(found)


def is_newer(error: "ValidationError") -> bool:
    """Return whether a record was refused only for holding something that this release does not know."""
    return all(fault["type"] in _UNKNOWN for fault in error.errors())


def unreadable(error: "ValidationError", position: int) -> TeamError:
    """Return the error for a record of the log that does not fit its model."""
    if is_newer(error):
        return NewerFormat("log.newer_record", remedy="upgrade", position=position)
    return TeamError("log.damaged_record", remedy="restore_backup", position=position)
