"""What is kept of an unfinished run, beside its journal."""

import secrets
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, Field


class State(BaseModel):
    suite: str
    fingerprint: str
    """This hashes the settings, dataset and knowledge base. A run resumes only if it is unchanged."""
    judge: str
    """This hashes the judge's settings, which may still be corrected until it has given a judgment."""
    system: str | None = ""
    """This hashes the versions and addresses of the user's own systems. It is None if one is unknown."""
    gate: str = ""
    """This hashes all that decides the verdict, given the scores."""
    fresh: bool
    keyed: bool = False
    """The run's id comes from a sync or a cron time, so it continues no run but itself."""
    rescore_of: str | None = None
    """The run scores the answers of this stored run."""
    run_id: str = Field(default_factory=lambda: secrets.token_hex(6))
    seed: str = Field(default_factory=lambda: secrets.token_hex(6))
    """The seed stays with the journal, whereas a retry gets a new `run_id`."""
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    kept_since: datetime | None = None
    """In a retry, this is the start of the first run whose results it keeps."""
    measured_at: datetime | None = None
    """A run that uses batches had all its answers then, however long it waited afterwards."""
    has_submitted: bool = False
    """The run has begun to submit a batch, so a later command finishes it if it stops."""
    failed_calls: bool = False
    """The run is inconclusive through failed calls, so its journal stays for a retry."""
    recorded_by: dict[str, int] = {}
    """This maps each later run that recorded this run's spending to the number of calls that it covered."""
    stage: str = "ingest"
    progress: dict[str, tuple[int, int]] = {}
    """This holds the steps done and the total, for each stage that counts them."""
    on_cluster: bool = False
    """Workers may have left paid results in the store that the journal does not have yet."""
    seconds: dict[str, float] = {}
    notices: list[str] = []
    skipped_files: list[dict[str, str]] = []
    carrying: dict[str, Any] | None = None
    """This is the summary's `carrying`. It is None if the run was not asked to carry answers."""

    @property
    def answers_since(self) -> datetime:
        """Return the earliest time at which any of the run's answers can have been made."""
        return min(self.started_at, self.kept_since or self.started_at)
