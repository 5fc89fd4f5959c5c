"""Errors that reach a person. Each holds a phrase, which a front end words."""

from jiuwen_bus.phrases import Phrase, phrase


class PhrasedError(Exception):
    """An error whose message is an entry of the catalog. `str` gives it in plain English."""

    def __init__(self, code: str | Phrase, /, *, remedy: str | None = None, **values: object) -> None:
        super().__init__(code)
        self.phrase = code if isinstance(code, Phrase) else phrase(code, remedy=remedy, **values)

    @property
    def code(self) -> str:
        """What went wrong, such as `team.busy`."""
        return self.phrase.code

    @property
    def remedy(self) -> str | None:
        """What a person can do about it, such as `take_over`, if the message does not say so itself."""
        return self.phrase.remedy

    def __str__(self) -> str:
        return str(self.phrase)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class TeamError(PhrasedError):
    """Something outside the program failed: a bus, a disk, a provider."""

    exit_status = 1


class UsageError(TeamError):
    """The call or the settings are wrong."""

    exit_status = 2


class NotFound(UsageError):
    """The team, file or thread that was named does not exist."""
