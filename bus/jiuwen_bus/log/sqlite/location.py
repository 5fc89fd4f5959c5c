"""Where a team's folder is. That tells the folder, also once it is renamed or restored, from a copy of it."""

import json
import socket
from pathlib import Path
from typing import NamedTuple, Self


class Location(NamedTuple):
    host: str
    path: str
    device: int
    inode: int

    @classmethod
    def of(cls, folder: Path) -> Self:
        found = folder.stat()
        return cls(socket.gethostname(), str(folder.resolve()), found.st_dev, found.st_ino)

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*json.loads(text))

    def __str__(self) -> str:
        return json.dumps(self)

    def is_same_folder(self, other: Self) -> bool:
        """Compare by inode for a renamed folder, and by path for a restored one. A container's host name may change."""
        if self.path == other.path:
            return self.host == other.host or self.inode == other.inode
        return (self.device, self.inode) == (other.device, other.inode)
