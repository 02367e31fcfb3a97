"""What the form starts from: one of the site's suites, an upload, both, or a stored run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ragtide.errors import BadInput
from ragtide.history.originals import original_of
from ragtide.language.translation import tr
from ragtide.suite.loading import load_suite
from ragtide.suite.suite import Suite
from ragtide.web import fields
from ragtide.web.fields import Field
from ragtide.web.site import Site
from ragtide.web.uploads import Upload, find_upload

Choices = Mapping[str, Sequence[str]]
"""These are a form's values by name, as in its address."""


@dataclass(frozen=True)
class Basis:
    suite: Suite
    file: Path | None
    settings: dict[str, Any]
    """With these settings, `source` loads as `suite`."""
    upload: Upload | None = None
    rescore: str | None = None

    @property
    def source(self) -> Path:
        return self.file or (self.upload.path if self.upload else Path("rows"))

    @property
    def generates(self) -> bool:
        """Return whether the form may change the generator."""
        return not self.rescore and fields.has_chat_generator(self.suite)

    def groups(self) -> dict[str, Sequence[Field]]:
        """Return the fields that apply, by the part of the form that holds them."""
        if self.rescore:
            return {"reading": (), "retrieval": (), "generation": (), "run": (fields.BUDGET, fields.NOTE)}
        return {
            "reading": fields.READING if self.upload else (),
            "retrieval": [field for field in fields.RETRIEVAL if field.applies(self.suite)],
            "generation": fields.GENERATION if self.generates else (),
            "run": [*([] if self.file else [fields.NAME]), fields.SAMPLE, fields.BUDGET, fields.NOTE],
        }


def chosen(choices: Choices, name: str) -> str:
    return next(iter(choices.get(name, ())), "").replace("\r\n", "\n")


def basis_of(site: Site, choices: Choices) -> Basis | None:
    """Return the form's basis, or None while it has neither a suite nor a dataset."""
    if run := chosen(choices, "rescore"):
        return _of_run(site, run)
    name, upload_id = chosen(choices, "suite"), chosen(choices, "upload")
    upload = find_upload(site.store, upload_id) if upload_id else None
    if name and not upload:
        return Basis(site.suite(name), site.suites[name], {})
    if not upload:
        return None
    if name:
        site.suite(name)
        # The suite's [columns], [read] and strata describe its own dataset.
        settings: dict[str, Any] = {"dataset": str(upload.path), "columns": {}, "read": {}, "sample.by": None}
        return Basis(_load(site, site.suites[name], settings), site.suites[name], settings, upload)
    settings = {"name": upload.name.partition(".")[0].strip() or "upload", "metrics": ["rouge_l"]}
    return Basis(_load(site, upload.path, settings), None, settings, upload)


def _of_run(site: Site, name: str) -> Basis:
    run = original_of(site.store, site.store.find_run(name))
    file = site.suites.get(run["suite"])
    if not file and run["suite_file"]:
        raise BadInput(tr('No suite called "{name}" was given to `ragtide ui`.', name=run["suite"]))
    settings = {} if file else {"name": run["suite"], "metrics": json.loads(run["settings"])["metrics"]}
    return Basis(_load(site, file or Path("rows"), settings), file, settings, rescore=run["run_id"])


def _load(site: Site, source: Path, settings: dict[str, Any]) -> Suite:
    return load_suite(source, settings, str(site.store.root))
