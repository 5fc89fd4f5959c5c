"""A blob that is stored as its difference from an earlier one.

A file's versions are numbered from its last whole blob. Most deltas are based on the version before, but each 16th is
based on the version 16 before, each 256th on the one 256 before, and so on. So a read applies a few dozen deltas at
most, and a change is stored about three times in a file of thousands of versions.
"""

import sys
from typing import NamedTuple, Self

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SKIP = 16
_WINDOW_LOGS = range(10, 32)  # what Zstandard allows


class Delta(NamedTuple):
    base: str  # a blob
    number: int
    patch: bytes

    @classmethod
    def between(cls, base: str, number: int, old: bytes, new: bytes) -> Self:
        """Compress the new bytes with the old ones as the prefix, as `zstd --patch-from` does."""
        window_log = min(max((len(old) + len(new)).bit_length(), _WINDOW_LOGS[0]), _WINDOW_LOGS[-1])
        options: dict[int, int] = {
            zstd.CompressionParameter.window_log: window_log,
            zstd.CompressionParameter.enable_long_distance_matching: True,
        }
        return cls(base, number, zstd.compress(new, options=options, zstd_dict=_as_prefix(old)))

    def apply(self, old: bytes) -> bytes:
        """Return the new bytes. Raise ValueError if the patch is damaged."""
        options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _WINDOW_LOGS[-1]}
        try:
            return zstd.decompress(self.patch, zstd_dict=_as_prefix(old), options=options)
        except zstd.ZstdError as error:
            raise ValueError(error) from error

    def encode(self) -> bytes:
        return f"{self.base} {self.number} ".encode() + self.patch

    @classmethod
    def decode(cls, data: bytes) -> Self:
        base, number, patch = data.split(b" ", 2)
        return cls(base.decode(), int(number), patch)


def base_number(number: int) -> int:
    """Return the number of the version that the delta of this version is based on."""
    step = 1
    while number % (step * _SKIP) == 0:
        step *= _SKIP
    return number - step


def _as_prefix(old: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(old, is_raw=True).as_prefix
