"""The batches that a run has begun to submit and has not yet collected."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from ragtide.errors import Stopped
from ragtide.files import replace_file


class Batch(BaseModel):
    """A batch is journalled before its file is uploaded, and again as each of its ids becomes known."""

    connection: dict[str, Any]
    """These are the judge's model and connection settings, with a hash in place of each literal value."""
    server: str
    """This hashes the server's URL."""
    lines: int
    notice: str | None = None
    """This says which parts its requests went without."""
    key: str = Field(default_factory=lambda: f"ragtide-{secrets.token_hex(8)}")
    """The key is the file's name and is in the batch's metadata, so both can be found without their ids."""
    submitted_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    file_id: str | None = None
    id: str | None = None


_BATCHES = TypeAdapter(list[Batch])


class BatchJournal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __bool__(self) -> bool:
        return self.path.exists()

    def read(self) -> list[Batch]:
        try:
            return _BATCHES.validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return []
        except ValueError:
            raise Stopped(
                f"{self.path} is damaged, so its batches cannot be collected. Remove the file to go on."
            ) from None

    def save(self, batch: Batch) -> None:
        self._write([*self._others(batch), batch])

    def remove(self, batch: Batch) -> None:
        self._write(self._others(batch))

    def _others(self, batch: Batch) -> list[Batch]:
        return [other for other in self.read() if other.key != batch.key]

    def _write(self, batches: list[Batch]) -> None:
        if batches:
            replace_file(self.path, _BATCHES.dump_json(batches))
        else:
            self.path.unlink(missing_ok=True)
