"""The unit that is searched, shown to models and cited."""

from typing import NamedTuple


class Passage(NamedTuple):
    locator: str  # where it stands in its document: "page 3", "sheet Sales", a heading; may be empty
    text: str


class Evidence(NamedTuple):
    """A passage in the team's ledger."""

    id: int  # cited as [S12]
    origin: str  # a file's name or a web address
    locator: str
    text: str
    date: str  # the day it was retrieved, as 2027-01-02
