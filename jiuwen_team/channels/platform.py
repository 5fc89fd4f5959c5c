"""What a chat platform has to offer. All the rest is shared."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from jiuwen_team.channels.markup import Span


class Attachment(BaseModel, frozen=True):
    name: str
    key: str  # what `download` needs
    size: int = 0  # if the platform tells it


class Incoming(BaseModel, frozen=True):
    id: str  # the message's, which stays the same when its event is delivered again
    chat: str
    sender: str
    text: str  # without the mentions of the bot
    private: bool
    mentioned: bool
    files: list[Attachment] = []


Receive = Callable[[Incoming], Awaitable[None]]


class PlatformError(Exception):
    """A call to a platform has failed."""


class RetryLater(PlatformError):
    """It may work another time: after `seconds`, if the platform has said when."""

    def __init__(self, reason: str, seconds: float = 0) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Rejected(PlatformError):
    """The same call would fail again."""


class Unauthorized(Rejected):
    """The secrets are wrong."""


class Platform(ABC):
    """It is made with `base_url` and the secrets, each named like its setting without `_env`."""

    most_characters: int  # of a message, in UTF-16 units
    most_upload: int  # in bytes
    send_gap: float  # seconds between the parts of a reply
    edit_gap: float  # seconds between progress edits, in all chats together

    @abstractmethod
    async def open(self) -> None:
        """Check the secrets, and learn who the bot is."""

    @abstractmethod
    async def listen(self, receive: Receive) -> None:
        """Until the connection is lost. Acknowledge a message once `receive` has returned, which it does at once."""

    @abstractmethod
    async def send(self, chat: str, spans: list[Span], key: str) -> None:
        """Post one message. No span's text may be read as markup. `key` is the same each time that it is tried."""

    @abstractmethod
    async def note(self, chat: str, text: str, message: str | None) -> str:
        """Post plain text, or put it in place of an earlier note. Returns the message's id."""

    @abstractmethod
    async def upload(self, chat: str, name: str, data: bytes) -> None: ...

    @abstractmethod
    async def download(self, file: Attachment) -> bytes: ...

    def fault(self, error: Exception) -> PlatformError:
        """Classify an error of the SDK. One that the platform does not know is taken for a network error."""
        return RetryLater(str(error) or type(error).__name__)

    async def close(self) -> None:  # noqa: B027
        """Release what the SDK holds."""

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except PlatformError:
            raise
        except Exception as error:
            raise self.fault(error) from None
