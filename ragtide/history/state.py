"""What is kept of an unfinished run, beside its journal."""

import secrets
from datetime import UTC, datetime

from pydantic import BaseModel, Field


class State(BaseModel):
    suite: str
    fingerprint: str
    """A hash of the settings, dataset and knowledge base: a run resumes only under the same one."""
    judge: str
    """The same for the judge's settings, which may still be corrected until it has given a verdict."""
    system: str | None = ""
    """The same for the versions and addresses of the user's own systems. It is None where one is unknown."""
    gate: str = ""
    """The same for all that decides the verdict, given the scores."""
    fresh: bool
    keyed: bool = False
    """Its id comes from a sync or a cron time, so it continues no run but itself."""
    run_id: str = Field(default_factory=lambda: secrets.token_hex(6))
    seed: str = Field(default_factory=lambda: secrets.token_hex(6))
    """Stays with the journal, where a retry gets a new `run_id`."""
    started_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    kept_since: datetime | None = None
    """In a retry, when the first of the runs whose results it keeps began."""
    failed_calls: bool = False
    """The run is inconclusive through failed calls, so its journal stays for a retry."""
    recorded_by: dict[str, int] = {}
    """For each later run that took over its spending, how many of its calls that covers."""
    stage: str = "ingest"
    on_cluster: bool = False
    """Workers may have left paid results in the store that the journal does not have yet."""
    seconds: dict[str, float] = {}
    notices: list[str] = []

    @property
    def answers_since(self) -> datetime:
        """None of the run's answers is older than this."""
        return min(self.started_at, self.kept_since or self.started_at)
