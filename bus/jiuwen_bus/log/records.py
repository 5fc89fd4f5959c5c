"""A record of the log, and the topics that the log itself gives a meaning to."""

from typing import NamedTuple

BOARD = "board"  # the team's events; `board.HASH` holds those of a swarm's thread
BLOB = "blob"  # `blob.ID.PART`: a part of a large value
DELTA = "delta"  # `delta.ID`: a large value, as its difference from another
DROPPED = "dropped"  # on NATS: which records were deleted, so that each copy drops them too
PRUNED = "pruned"  # an empty record in the place of one that was dropped

RECORD_BYTES = 512 * 1024  # NATS refuses a message over 1 MB
POINTER = b"blob:"  # a record that is too large holds this, and the id of the blob with its data

Drops = dict[str, int]  # topics, each with the position before which its records are dropped


class Record(NamedTuple):
    position: int
    topic: str
    data: bytes

    @property
    def points_to(self) -> str | None:
        """The blob that holds the record's data, if that was too large for the record."""
        return self.data.removeprefix(POINTER).decode() if self.data.startswith(POINTER) else None
