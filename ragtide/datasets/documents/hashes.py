"""The hashes of a folder's files on disk."""

import hashlib
import os
import time
from collections.abc import Iterable
from typing import NamedTuple

TICK_NS = 3_000_000_000
"""The coarsest file systems keep times to two seconds, so a file this new can change and keep its times."""
Stamp = tuple[int, int, int, int]


class Hashed(NamedTuple):
    hash: str
    stamp: Stamp | None = None
    settled: bool = False
    """The file was old enough that any later write changes its stamp."""


UNREADABLE = Hashed("unreadable")
_LAST: dict[str, dict[str, Hashed]] = {}
"""This holds the last hashes of each folder, by path."""


def hash_files(root: str, paths: Iterable[str], trust_stamps: bool) -> dict[str, Hashed]:
    """Hash a folder's files. With `trust_stamps`, only those written since this process last hashed them."""
    last = _LAST.get(root, {}) if trust_stamps else {}
    _LAST[root] = found = {path: hash_file(path, last.get(path)) for path in paths}
    return found


def hash_file(path: str, last: Hashed | None = None) -> Hashed:
    # Paths stay plain strings here: pathlib would take longer than the system calls.
    try:
        if last and last.settled and last.stamp == _stamp(os.stat(path)):  # noqa: PTH116
            return last
        now, hashed = time.time_ns(), hashlib.sha256()
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            status = os.fstat(file.fileno())
            while block := file.read(2**16):
                hashed.update(block)
    except OSError:
        return UNREADABLE
    age = min(abs(now - status.st_mtime_ns), now - status.st_ctime_ns)
    return Hashed(hashed.hexdigest(), _stamp(status), age > TICK_NS)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
