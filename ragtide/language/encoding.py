"""Text from the bytes of a user's file."""

from pathlib import Path

import chardet

from ragtide.errors import BadInput

_LOOK_LIKE_ASCII = ("hz", "utf-7")


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        # The whole file is examined: its first Chinese character may be on the last line.
        found = chardet.detect(raw, max_bytes=len(raw) + 1, exclude_encodings=_LOOK_LIKE_ASCII)
        return raw.decode(found["encoding"] or "utf-8")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise BadInput(f"{path}: this is not readable as text. Save it as UTF-8.") from error
