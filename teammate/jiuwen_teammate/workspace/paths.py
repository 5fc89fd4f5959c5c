"""Paths in a team's folder: how they are spelled, and which of them an agent may reach."""

import posixpath
import re
import unicodedata
from functools import lru_cache

from jiuwen_bus.errors import PhrasedError
from jiuwen_bus.phrases import Phrase, phrase
from jiuwen_bus.types import name_key

SHARED = "team-workspace"
MEMBERS = "workspaces"
TEAM_MEMORY = "team-memory/TEAM_MEMORY.md"
ROOTS = (SHARED, MEMBERS, "team-memory")

_ILLEGAL = re.compile(r'[\x00-\x1f\x7f<>:"|?*]')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)
_UNVERSIONED = re.compile(
    r"\.(git|hg|svn|venv|DS_Store|\w+_cache)|node_modules|__pycache__|Thumbs\.db"
    r"|(~\$|\.#|\.~lock\.|\.goutputstream).*|.*(~|\.sw[a-p]|\.placing|\.crdownload)|4913",
    re.I,
)
# Files and folders in which programs keep keys. A sample such as .env.example holds none.
_KEYS = re.compile(
    r"(?:^|/)(?:[^/]*\.env|\.env\.(?!(?:example|sample|template|dist)$)[^/]*|\.envrc|\.agent_teams"
    r"|\.(?:ssh|aws|gnupg|kube|netrc|npmrc|pypirc|pgpass|git-credentials)|id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|[^/]*\.(?:pem|p12|pfx))(?:/|$)",
    re.I,
)


class FileRefused(PhrasedError):
    """A file cannot be read or written as asked. The message says what to do instead."""


def member_dir(member: str) -> str:
    return f"{MEMBERS}/{member}_workspace"


def name_fault(name: str) -> Phrase | None:
    """Say why a name cannot be that of a file or folder on every system, if it cannot."""
    if not name.strip(". ") or name.endswith((".", " ")):
        return phrase("file_path.empty_name")
    if _ILLEGAL.search(name) or "/" in name or "\\" in name:
        return phrase("file_path.illegal_character")
    if len(name.encode(errors="replace")) > 200:
        return phrase("file_path.long_name")
    return phrase("file_path.windows_name") if _RESERVED.fullmatch(name) else None


@lru_cache(maxsize=4096)
def is_versioned(name: str) -> bool:
    """Whether files of this name are kept. Editors' and tools' own files are not, nor those that hold keys."""
    return not (_UNVERSIONED.fullmatch(name) or holds_keys(name))


def holds_keys(path: str) -> bool:
    return bool(_KEYS.search(path))


@lru_cache(maxsize=1024)
def relative(path: str) -> str:
    """Return the one spelling of a path below team-workspace. That folder itself is the empty string."""
    spelled = unicodedata.normalize("NFC", path.strip()).replace("\\", "/")
    plain = posixpath.normpath(spelled or ".")
    if plain.startswith(("/", "../")) or plain == ".." or re.match(r"[A-Za-z]:", plain):
        raise FileRefused("file_path.outside", path=path)
    parts = [] if plain == "." else plain.split("/")
    if len(parts) > 20 or len(plain.encode(errors="replace")) > 700:
        raise FileRefused("file_path.too_long")
    for part in parts:
        if fault := name_fault(part) or (None if is_versioned(part) else phrase("file_path.not_kept")):
            raise FileRefused("file_path.bad_part", part=part, fault=fault)
    return "/".join(parts[1:] if parts[:1] == [SHARED] else parts)


def locate(path: str, member: str | None = None) -> str:
    """Return the path in the team's folder of what an agent named. `~/` is the member's private folder."""
    spelled = path.strip().replace("\\", "/")
    if name_key(spelled).removeprefix("../") in (TEAM_MEMORY.casefold(), "team_memory.md"):
        return TEAM_MEMORY
    if member and (spelled == "~" or spelled.startswith("~/")):
        return f"{member_dir(member)}/{relative(spelled[2:])}".rstrip("/")
    return f"{SHARED}/{relative(spelled)}".rstrip("/")


def display_path(path: str, member: str | None = None) -> str:
    """Return a path as agents and people name it. This is the reverse of `locate`."""
    if member and name_key(path).startswith(name_key(f"{member_dir(member)}/")):
        return "~/" + path.split("/", 2)[2]
    return path.removeprefix(f"{SHARED}/")
