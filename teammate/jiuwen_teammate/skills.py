"""Agent Skills folders. Prompts hold a skill's name and description; its body is read on demand."""

import json
import logging
import re
from functools import lru_cache
from typing import Any, NamedTuple

from jiuwen_bus.errors import PhrasedError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_teammate.retrieval.bm25 import best
from jiuwen_teammate.retrieval.passage import Passage
from jiuwen_teammate.text.decoding import plain_spaces
from jiuwen_teammate.text.tokens import clip, count_tokens
from jiuwen_teammate.workspace.files import Files
from jiuwen_teammate.workspace.paths import FileRefused, display_path

logger = logging.getLogger("jiuwen_team")

SHARED_SKILLS = "team-workspace/skills"
_FRONT = re.compile(r"\A---.*?^---", re.S | re.M)
_FIELD = re.compile(r"^([\w-]+) ?[:：](.*)", re.M | re.A)


class DefinitionError(PhrasedError, ValueError):
    """A skill or a member cannot be loaded from the file that defines it."""


class Skill(NamedTuple):
    name: str
    description: str
    path: str  # of its SKILL.md
    fields: dict[str, Any]
    body: str

    @property
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def for_teams(self) -> bool:
        return str(self.fields.get("kind")).lower() in ("team-skill", "swarm-skill")

    @property
    def for_leader(self) -> bool:
        metadata = self.fields.get("metadata")
        return self.for_teams or (isinstance(metadata, dict) and metadata.get("audience") == "leader")


def _as_valid_yaml(field: re.Match[str]) -> str:
    """Repair a field with a full-width colon after its key, or a colon in its value. YAML allows neither."""
    key, value = field[1], field[2].strip()
    is_plain = ": " in value.partition(" #")[0] and value[0] not in "\"'[{|>#"
    return f"{key}: {json.dumps(value, ensure_ascii=False) if is_plain else value}"


@lru_cache(maxsize=1024)
def front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return a file's front matter and its body. Raise DefinitionError if the front matter is not YAML."""
    import frontmatter
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    text = _FRONT.sub(lambda front: _FIELD.sub(_as_valid_yaml, front[0]), plain_spaces(text).strip())
    try:
        fields, body = frontmatter.parse(text, handler=YAMLHandler()) if text.startswith("---") else ({}, text)
    except (yaml.YAMLError, RecursionError) as error:
        raise DefinitionError("definition.bad_yaml", error=" ".join(str(error).split())[:160]) from None
    return {str(key).lower(): value for key, value in fields.items()}, body.strip()


def parse_skill(path: str, text: str) -> Skill:
    fields, body = front_matter(text)
    for key in ("name", "description"):
        if not isinstance(fields.get(key), str | int) or not str(fields[key]).strip():
            raise DefinitionError("definition.missing_key", key=key)
    return Skill(str(fields["name"]).strip(), " ".join(str(fields["description"]).split()), path, fields, body)


async def skills_in(files: Files, folder: str) -> list[Skill]:
    """Return the skills in a folder. One that cannot be read is skipped with a warning."""
    skills = []
    for version in files.below(folder):
        if version.path.lower().endswith("/skill.md") and version.path.count("/") == folder.count("/") + 2:
            try:
                skills.append(parse_skill(version.path, await files.text(version)))
            except ValueError as error:
                _warn_once(files, phrase("definition.skipped_skill", path=display_path(version.path), cause=error))
            except FileRefused as error:
                _warn_once(
                    files, phrase("definition.skipped_unreadable_skill", path=display_path(version.path), cause=error)
                )
    return skills


def _warn_once(files: Files, warning: Phrase) -> None:
    if str(warning) not in files.complaints:
        files.complaints.add(str(warning))
        logger.warning(warning)


def list_skills(skills: list[Skill], query: str, tokens: int, member: str | None = None) -> str:
    """List skills for a prompt. If not all fit in `tokens`, those that match `query` best are kept."""
    lines = [f"- {s.name} ({display_path(s.path, member)}): {clip(s.description, 300)}" for s in skills]
    if sum(map(count_tokens, lines)) > tokens:
        ranked = best([Passage(skill.name, skill.description) for skill in skills], query, len(skills))
        kept = []
        for n in dict.fromkeys([*ranked, *range(len(skills))]):
            if (tokens := tokens - count_tokens(lines[n])) < 0:
                break
            kept.append(lines[n])
        lines = [*kept, f"({len(lines) - len(kept)} more: list_files skills)"]
    return "\n".join(["If one fits your work, read its file first.", *lines]) if lines else ""
