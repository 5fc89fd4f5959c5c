"""Files, memory, skills, members and sources, as the client returns them to front ends."""

from dataclasses import dataclass

from jiuwen_bus.phrases import Phrase


@dataclass(frozen=True)
class FileView:
    """One version of a file."""

    path: str  # as agents name it
    full_path: str  # from the team's folder
    number: int
    blob: str | None  # None: the file was deleted
    size: int
    author: str
    task: str | None
    at: float
    position: int
    held_by: str | None  # the member whose task is writing the file


@dataclass(frozen=True)
class Preview:
    file: FileView
    text: str | None  # none for a file that is large, or no text
    html: str | None  # of Markdown, with its charts and citations
    versions: list[FileView]  # the latest first


@dataclass(frozen=True)
class EntryView:
    """An entry of a memory."""

    kind: str  # empty for text that stands outside any entry
    title: str
    text: str
    origin: str  # such as "round 3"; empty if a person typed it
    round: int | None  # the round that it comes from
    date: str | None  # the day on which the user added it

    def __str__(self) -> str:
        text = ": ".join(filter(None, (self.title, self.text)))
        return f"[{self.kind}] {text}" if self.kind else text


@dataclass(frozen=True)
class MemoryChange:
    added: bool  # or else removed
    entry: EntryView
    author: str
    at: float


@dataclass(frozen=True)
class SkillView:
    name: str
    description: str
    path: str
    team_skill: bool


@dataclass(frozen=True)
class MemberView:
    name: str
    role: str
    model: str | None
    tools: list[str]
    agent_md: str
    skills: dict[str, str]  # their descriptions
    memory: list[EntryView]


@dataclass(frozen=True)
class SourceView:
    origin: str  # the document's name, as citations show it
    source: str  # the file, folder or address that the user named
    fault: Phrase | None  # why it could not be read
