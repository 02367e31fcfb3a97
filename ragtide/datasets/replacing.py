"""Replacing a dataset's files, with a copy of each old one."""

import shutil
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from ragtide.errors import BadInput
from ragtide.files import PathLike, draft_of, io_errors, read_bytes, write_bytes

KEPT = ".ragtide-refresh"
"""This folder lies beside a dataset. It is hidden, so no dataset or folder of documents takes it in."""


def changed_meanwhile(path: PathLike) -> BadInput:
    return BadInput(
        f"{path}: it was changed meanwhile, so nothing was written. Run it again; no call is repeated."
    )


def replace_files(contents: Mapping[PathLike, tuple[bytes, bytes]]) -> list[PathLike]:
    """Give each file its new content if all still have their old one, and return the copies of those."""
    for path, (old, _) in contents.items():
        if read_bytes(path) != old:
            raise changed_meanwhile(path)
    copies = [_keep(path, old) for path, (old, _) in contents.items()]
    for path, (_, new) in contents.items():
        write_whole(path, new)
    return copies


def write_whole(path: PathLike, content: bytes, like: PathLike | None = None) -> None:
    """Write the file whole or not at all, with its own permissions or those of `like`."""
    if not isinstance(path, Path):
        write_bytes(path, content)
        return
    # A link stays a link.
    real = path.resolve()
    draft, model = draft_of(real), like or real
    with io_errors(path):
        try:
            real.parent.mkdir(exist_ok=True)
            with draft.open("wb") as file:
                if isinstance(model, Path) and model.exists():
                    shutil.copymode(model, draft)
                file.write(content)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


def _keep(path: PathLike, content: bytes) -> PathLike:
    with io_errors(path):
        names = (path.parent / KEPT / f"{path.name}.{number}" for number in count(1))
        copy = next(name for name in names if not name.exists())
    write_whole(copy, content, like=path)
    return copy
