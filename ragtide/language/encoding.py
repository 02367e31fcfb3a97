"""Text from the bytes of a user's file."""

import chardet

from ragtide.errors import BadInput
from ragtide.files import Place, read_bytes

_LOOK_LIKE_ASCII = ("hz", "utf-7")


def read_text(path: Place) -> str:
    raw = read_bytes(path)
    # The whole file is examined: its first Chinese character may be on the last line.
    found = chardet.detect(raw, max_bytes=len(raw) + 1, exclude_encodings=_LOOK_LIKE_ASCII)
    try:
        return raw.decode(found["encoding"] or "utf-8")
    except UnicodeError as error:
        raise BadInput(f"{path}: this is not readable as text. Save it as UTF-8.") from error
