"""A stored run's settings as a suite file."""

import json
import re
from collections.abc import Iterator
from typing import Any

import tomli_w

from ragtide.errors import BadInput
from ragtide.language.translation import tr
from ragtide.records import Row
from ragtide.suite.continuous import Gate
from ragtide.suite.literals import hashed, texts_in
from ragtide.suite.platforms import find_preset
from ragtide.suite.settings import JudgeSettings
from ragtide.suite.suite import Suite

_HASH = re.compile(r"\[hash ([0-9a-f]{8})\]")
_DEFAULTS = JudgeSettings(model="local").model_dump(mode="json", exclude={"model"})


def suite_text(run: Row, gate: Gate | None) -> str:
    """Return the run's settings as TOML. `gate` is that of its suite's file, if the site has that.

    The store has only a hash of each value that was written into a request, so a variable takes its place.
    """
    stored = json.loads(run["settings"])
    if not {"dataset", "metrics"} <= stored.keys():
        raise BadInput(tr("This run was not made from a suite."))
    settings = {key: stored[key] for key in Suite.model_fields if key in stored and key != "note"}
    if (limit := stored.get("limit")) and (sample := settings["sample"]):
        sample["size"] = limit if sample["size"] == "all" else min(limit, sample["size"])
    if gate and gate.model_dump(mode="json") == settings.get("gate"):
        # Whether a gate needs a baseline depends on which of its keys were written.
        settings["gate"] = gate.model_dump(exclude_unset=True)
    for definition in settings.get("dimensions", {}).values():
        # A dimension's judge inherits only the settings that it leaves out.
        if judge := definition.get("judge"):
            definition["judge"] = {k: v for k, v in judge.items() if k not in _DEFAULTS or v != _DEFAULTS[k]}
    settings = _writable(settings, dict(_hashes(list(_filled_in(settings)))))
    lines = [f"# The settings of run {run['run_id']}."]
    if names := sorted({name for text in texts_in(settings) for name in re.findall(r"HIDDEN_\w{8}", text)}):
        lines.append("# Values that the suite wrote into requests are not stored, as any may be a secret.")
        lines.append(f"# Write them in again, or set these variables: {', '.join(names)}.")
    return "\n".join([*lines, tomli_w.dumps(settings)])


def _filled_in(settings: dict[str, Any]) -> Iterator[Any]:
    """Yield the values that ragtide itself wrote into the system's requests. They are no secret."""
    for section in filter(None, map(settings.get, ("retriever", "generator"))):
        if preset := section.get("preset"):
            yield find_preset(preset).settings
        if key := section.get("api_key_env"):
            yield f"Bearer ${{env:{key}}}"


def _hashes(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for entry in value.values() if isinstance(value, dict) else value:
            yield from _hashes(entry)
    else:
        yield hashed(value), value


def _writable(value: Any, public: dict[str, Any]) -> Any:
    """Return the value without nulls, which TOML lacks, and with no hash left in it."""
    if isinstance(value, dict):
        return {key: _writable(entry, public) for key, entry in value.items() if entry is not None}
    if isinstance(value, list):
        return [_writable(entry, public) for entry in value if entry is not None]
    if not isinstance(value, str):
        return value
    return public.get(value, _HASH.sub(lambda found: f"${{env:HIDDEN_{found[1].upper()}}}", value))
