"""The proposal that waits for a person's choice, and the repairs that people have rejected."""

from pydantic import BaseModel, ValidationError

from ragtide.errors import BadInput
from ragtide.files import io_errors, replace_file
from ragtide.history.store import Store
from ragtide.language.translation import stored
from ragtide.questions.repairs import Proposal
from ragtide.records import digest


class Kept(BaseModel):
    proposal: Proposal | None = None
    rejected: set[str] = set()
    """These ids outlast their proposal, since the same repair has the same id in the next one."""
    copies: list[str] = []
    """The last repairs kept the dataset's old files here."""


class Proposals:
    """One suite's file, in the store's `work` folder."""

    def __init__(self, store: Store, suite: str) -> None:
        self._store, self._path = store, store.work / "questions" / f"proposal-{digest(suite)[:16]}.json"

    def read(self) -> Kept:
        try:
            with io_errors(self._path):
                return Kept.model_validate_json(self._path.read_bytes()) if self._path.exists() else Kept()
        except ValidationError:
            raise BadInput(
                stored("{path}: this proposal is damaged. Delete the file.", path=self._path)
            ) from None

    def write(self, kept: Kept) -> None:
        self._store.make_work()
        with io_errors(self._path):
            self._path.parent.mkdir(exist_ok=True)
            replace_file(self._path, kept.model_dump_json().encode())
