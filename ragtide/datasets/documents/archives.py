"""The check of a Word, PowerPoint or Excel file before a library unpacks it."""

import zipfile
from pathlib import Path

from ragtide.errors import BadInput

UNPACKED_BYTES = 500_000_000
"""docs/documents.md states the same figure."""


def check_archive(path: Path) -> None:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise BadInput("it is encrypted, damaged or in another format. Save it without a password.") from None
    with archive:
        if sum(part.file_size for part in archive.infolist()) > UNPACKED_BYTES:
            raise BadInput(f"it unpacks to more than {UNPACKED_BYTES:,} bytes, the limit. Split it.")
        # This reads in small blocks and stops at the stated size, so it finds a part that understates it.
        if archive.testzip():
            raise BadInput("it is damaged. Save it again.")
