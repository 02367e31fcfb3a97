"""A suite from its file and the command line."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

from pydantic import ValidationError

from ragtide.errors import BadInput
from ragtide.files import PathLike, resolve_path
from ragtide.language.encoding import read_text
from ragtide.suite.suite import Suite

DEFAULT_SUITE = Path("ragtide.toml")
DEFAULT_STORE = ".ragtide"


def load_suite(
    path: PathLike, settings: Mapping[str, object] | None = None, store: str | Path | None = None
) -> Suite:
    """Read a suite file, or make the suite for a dataset. `settings` overrides it, by dotted keys."""
    if path.suffix.lower() == ".toml" and not isinstance(path, Path):
        raise BadInput(f"{path}: a suite file must be on this machine. Copy it here.")
    if is_suite_file(path):
        data, folder = read_toml(path), path.parent
        data.setdefault("store", DEFAULT_STORE)
    else:
        data, folder = {"dataset": path, "store": find_store(store)}, Path()
    data.setdefault("name", path.stem)
    for key, value in (settings or {}).items():
        assign(data, key, value)
    if chosen := _chosen_store(store):
        data["store"] = chosen
    return validate_suite(path, data, folder)


def validate_suite(where: object, data: Mapping[str, Any], folder: Path = Path()) -> Suite:
    try:
        return Suite.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        # The error is not chained, because pydantic's own text quotes the values, and one may be a key.
        raise BadInput(explain(where, error)) from None


def is_suite_file(path: PathLike) -> TypeGuard[Path]:
    return isinstance(path, Path) and path.suffix.lower() == ".toml"


def find_store(store: str | Path | None = None) -> PathLike:
    """Return the store for a command that is given no suite."""
    if chosen := _chosen_store(store):
        return chosen
    named = read_toml(DEFAULT_SUITE).get("store") if DEFAULT_SUITE.is_file() else None
    return resolve_path(str(named or DEFAULT_STORE))


def parse_assignments(assignments: Sequence[str]) -> dict[str, object]:
    """Read `--set KEY=VALUE` options. A value is TOML where it can be, else text."""
    settings: dict[str, object] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise BadInput(f"--set {key}: expected KEY=VALUE, as in --set judge.model=local.")
        try:
            settings[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = text.strip()
    return settings


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path}: this is not valid TOML: {error}. Mend that line.") from error


def explain(where: object, error: ValidationError) -> str:
    lines = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
        if problem["type"] == "missing":
            what = "this setting is missing. Add it" + (", or pass --metric." if key == "metrics" else ".")
        elif problem["type"] == "model_type":
            what = f"expected a section. Write [{key}] and put its settings below."
        else:
            what = problem["msg"].removeprefix("Value error, ")
        lines.append(f"{where}: {key}: {what}" if key else f"{where}: {what}")
    return "\n".join(lines)


def _chosen_store(store: str | Path | None) -> PathLike | None:
    chosen = store or os.environ.get("RAGTIDE_STORE")
    return resolve_path(str(chosen)) if chosen else None


def assign(data: dict[str, Any], key: str, value: object) -> None:
    *sections, last = key.split(".")
    for section in sections:
        data = data.setdefault(section, {})
        if not isinstance(data, dict):
            raise BadInput(f'--set {key}: "{section}" is a value, not a section. Set it as a whole.')
    data[last] = _copied(value)


def _copied(value: object) -> object:
    """Copy tables and lists, but not a user's function, which may be bound to a whole index."""
    if isinstance(value, dict):
        return {key: _copied(entry) for key, entry in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
