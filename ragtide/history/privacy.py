"""Making a store's folders, which hold questions and answers that others should not see or commit."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def make_private(part: Path) -> None:
    """Make one of a store's two folders, `v1` or `work`, and the store's own folder if it is absent."""
    if part.is_dir():
        return
    root = part.parent
    root.parent.mkdir(parents=True, exist_ok=True)
    root.mkdir(_mode(root.parent), exist_ok=True)
    # A folder that holds the user's own files too must not be ignored as a whole.
    is_own = {path.name for path in root.iterdir()} <= {"v1", "work", ".gitignore"}
    tables = root / "v1"
    part.mkdir(stat.S_IMODE(tables.stat().st_mode) if tables.is_dir() else _mode(root), exist_ok=True)
    with suppress(FileExistsError), ((root if is_own else part) / ".gitignore").open("x") as file:
        file.write("*\n")


def _mode(parent: Path) -> int:
    """Return the mode for a new folder.

    The group gets access if the parent has the set-group-id bit or a default access list.
    """
    shared = bool(parent.stat().st_mode & stat.S_ISGID)
    with suppress(AttributeError, OSError):
        shared = shared or bool(os.getxattr(parent, "system.posix_acl_default"))
    return 0o770 if shared else 0o700
