"""The rules of the library of dimensions: what may be added, edited and deleted."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ragtide.errors import BadInput, nearest
from ragtide.files import resolve_path
from ragtide.history.library import Entry, change_library, read_library
from ragtide.history.store import Store, rows
from ragtide.language.translation import tr
from ragtide.language.words import fold
from ragtide.metrics.registry import MetricContext, define_metric, is_reserved
from ragtide.progress import notice
from ragtide.suite.dimensions import PRESETS, SUITE_ONLY, TYPES, BadField, Definition, Dimensions, warnings
from ragtide.suite.literals import hidden, literal_texts
from ragtide.suite.loading import assign, explain, read_toml
from ragtide.suite.settings import JudgeSettings
from ragtide.suite.suite import Suite

DEFINITIONS = TypeAdapter(Dimensions)
_LAST_RUNS = """
select suite, suite_file, settings from runs where suite_file is not null
qualify row_number() over (partition by suite_file order by finished_at desc) = 1
"""


class Outdated(BadInput):
    """The dimension has changed since its editor read it. `revision` is its present one."""

    def __init__(self, name: str, entry: Entry) -> None:
        super().__init__(
            tr('Someone changed "{name}" after this form was opened, so your change was not made.', name=name)
        )
        self.revision = entry.revision


def with_library(suite: Suite) -> Suite:
    """Return the suite with the current version of each library dimension that it names.

    The suite's own definitions take precedence.
    """
    wanted = [name for name in suite.metrics if name not in suite.dimensions and not is_reserved(name)]
    entries = read_library(Store(suite.store)) if wanted else {}
    found = {name: entries[name].definition for name in wanted if name in entries}
    return suite.model_copy(update={"dimensions": suite.dimensions | _define(suite.store, found)})


def read_definitions(path: Path) -> dict[str, Any]:
    """Read a file of `[dimensions.NAME]` sections, as in a suite, or of one dimension with its `name`."""
    data = read_toml(path)
    found = data["dimensions"] if "dimensions" in data else {_text(path, data.pop("name", path.stem)): data}
    if not isinstance(found, dict) or not found:
        raise BadInput(f"{path}: expected one or more sections such as [dimensions.tone].")
    return found


def to_try(suite: Suite, wanted: str) -> tuple[str, Definition]:
    """Return the name and definition of a file's one dimension, or else of the suite's or the library's."""
    if not wanted.lower().endswith(".toml"):
        if wanted in suite.dimensions:
            return wanted, suite.dimensions[wanted]
        entry = find(read_library(Store(suite.store)), wanted)
        return wanted, _define(suite.store, {wanted: entry.definition})[wanted]
    path = Path(wanted)
    found = _define(path, read_definitions(path), path.parent)
    if len(found) > 1:
        raise BadInput(
            f"{path}: a try takes one dimension, and this has {len(found)}. Give it a file of its own."
        )
    return found.popitem()


def add(store: Store, where: object, definitions: Mapping[str, Any]) -> dict[str, Entry]:
    now = datetime.now(UTC)
    new = {name: Entry(data, 1, now, now) for name, data in _checked(where, definitions).items()}

    def change(entries: dict[str, Entry]) -> None:
        for name in new:
            _check_free(entries, name)
        entries.update(new)

    change_library(store, change)
    return new


def edit(
    store: Store,
    name: str,
    changes: Mapping[str, object],
    rename: str | None = None,
    reset_prompt: bool = False,
    released: Collection[str] = (),
    revision: str | None = None,
) -> Entry:
    """Change a dimension and return its new entry.

    `changes` has dotted keys. Changing `preset` replaces the prompt and labels with that preset's.
    With `revision`, the change is made only if the dimension is still at that one.
    """
    switch = reset_prompt and "preset" in changes
    new_name = name if rename is None else rename

    def change(entries: dict[str, Entry]) -> None:
        old = find(entries, name, revision)
        data = json.loads(json.dumps(old.definition))
        if changes.get("type", data["type"]) != data["type"]:
            raise BadInput(f'The type of "{name}" cannot change. Add a new dimension of the other type.')
        if switch or changes.get("preset", data.get("preset")) != data.get("preset"):
            data = {k: v for k, v in data.items() if k not in ("prompt", "pass_labels", "fail_labels")}
        if reset_prompt:
            if data.get("preset") not in PRESETS and "preset" not in changes:
                raise BadInput(f'"{name}" has no preset to go back to. Choose one with --preset.')
            data.pop("prompt", None)
        for key, value in changes.items():
            assign(data, key, value)
        if isinstance(changes.get("judge"), dict) and isinstance(judge := old.definition.get("judge"), dict):
            # A page or `dimensions show` gives hashes, which stand for the values that are stored.
            shown = hidden(judge)
            data["judge"] |= {key: judge[key] for key in judge if data["judge"].get(key, ()) == shown[key]}
        if data.get("judge") == "":
            del data["judge"]
        definition = _checked(name, {new_name: data}, literal_texts(old.definition))[new_name]
        if new_name != name:
            _check_free(entries, new_name)
            _check_unused(
                store,
                name,
                f'Write "{new_name}" for it in `metrics` there, or add --release SUITE.',
                released,
            )
        del entries[name]
        entries[new_name] = replace(
            old, definition=definition, version=old.version + 1, updated_at=datetime.now(UTC)
        )

    return change_library(store, change)[new_name]


def delete(store: Store, name: str, released: Collection[str] = (), revision: str | None = None) -> None:
    def change(entries: dict[str, Entry]) -> None:
        find(entries, name, revision)
        advice = "Remove it from `metrics` there or, for a suite that is no longer run, add --release SUITE."
        _check_unused(store, name, advice, released)
        del entries[name]

    change_library(store, change)


def find(entries: Mapping[str, Entry], name: str, revision: str | None = None) -> Entry:
    if name not in entries:
        advice = nearest(name, entries) if entries else "Add one with `ragtide dimensions add`."
        raise BadField(
            tr('The library has no dimension "{name}". It may have been renamed or deleted.', name=name),
            in_terminal=f'The library has no dimension "{name}". {advice}',
        )
    if revision not in (None, entries[name].revision):
        raise Outdated(name, entries[name])
    return entries[name]


def search(entries: Mapping[str, Entry], text: str, kinds: Collection[str], sort: str) -> dict[str, Entry]:
    """Return the entries whose name holds `text` and whose type is in `kinds`, if any are given.

    `sort` is `newest`, `oldest` or `name`.
    """
    if unknown := [kind for kind in kinds if kind not in TYPES]:
        raise BadInput(f'There is no type "{unknown[0]}". {nearest(unknown[0], TYPES)}')
    names = [
        n
        for n in entries
        if fold(text).strip() in fold(n) and entries[n].definition["type"] in (kinds or TYPES)
    ]
    names.sort(
        key=lambda name: fold(name) if sort == "name" else entries[name].created_at, reverse=sort == "newest"
    )
    return {name: entries[name] for name in names}


def users(store: Store, name: str) -> dict[Path, str]:
    """Return, by file, the suites that take this dimension from the library.

    It looks at the suites that ran with this store, and at the suite files nearby.
    """
    with store.connect(["runs"]) as connection:
        last = {Path(run["suite_file"]): run for run in rows(connection, _LAST_RUNS)}
    nearby = {
        path.resolve()
        for folder in (Path(), store.root.parent)
        if isinstance(folder, Path)
        for path in folder.glob("*.toml")
    }
    found = {}
    for path in sorted(nearby | last.keys()):
        try:
            data = read_toml(path)
            uses = name in _listed(data.get("metrics")) and name not in _listed(data.get("dimensions"))
            suite = str(data.get("name", path.stem))
            if uses and path not in last and "store" in data:
                own = Store(resolve_path(str(data["store"]), path.parent))
                uses = own.root == store.root or name not in read_library(own)
        except (BadInput, ValueError):
            # The file may be on another machine, so the settings of its last run are used.
            uses = path in last and name in json.loads(last[path]["settings"])["library"]
            suite = last[path]["suite"] if uses else ""
        if uses:
            found[path] = suite
    return found


def _text(path: Path, name: object) -> str:
    if not isinstance(name, str):
        raise BadInput(f"{path}: name: expected text, in quotes.")
    return name


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | dict) else [value]


def _check_unused(store: Store, name: str, advice: str, released: Collection[str] = ()) -> None:
    if held := {path: suite for path, suite in users(store, name).items() if suite not in released}:
        sentence = tr(
            '"{name}" is in use by: {suites}. Take it out of their metrics, or tick any that is not run.',
            name=name,
            suites=", ".join(dict.fromkeys(held.values())),
        )
        files = ", ".join(f"{suite} ({path})" for path, suite in held.items())
        raise BadField(sentence, "release", f'"{name}" is in use by: {files}. {advice}')


def _check_free(entries: Mapping[str, Entry], name: str) -> None:
    if name in entries:
        sentence = tr('The library already has "{name}". Choose another name.', name=name)
        raise BadField(sentence, "name", f"{sentence} To change it, use `ragtide dimensions edit`.")


def _define(where: object, definitions: Mapping[str, Any], folder: Path = Path()) -> dict[str, Definition]:
    try:
        return DEFINITIONS.validate_python(definitions, context={"folder": folder})
    except ValidationError as error:
        raise BadInput(explain(where, error)) from None


def _checked(
    where: object, definitions: Mapping[str, Any], stored_before: Collection[str] = ()
) -> dict[str, dict[str, Any]]:
    """Check the definitions and return them as they are stored.

    Presets are written out, and a judge keeps only the settings that were given.
    """
    stored = {}
    for name, definition in _define(where, definitions).items():
        if definition.type in SUITE_ONLY:
            raise BadInput(
                f"dimensions.{name}: the type {definition.type} belongs in a suite. Define it there."
            )
        # The suite's judge is not known yet, so any model stands for it.
        define_metric(name, definition, MetricContext(JudgeSettings(model="openai/any")))
        for warning in warnings(name, definition):
            notice(warning)
        given = definition.model_dump(mode="json", exclude_unset=True)
        stored[name] = definition.model_dump(mode="json", exclude_none=True) | given
        if set(literal_texts(stored[name])) - set(stored_before):
            raise BadField(
                tr("This judge's settings may hold a secret, which the library would store. Choose another."),
                "judge",
                f"dimensions.{name}.judge: a text in headers, extra_body or a query may be a secret, "
                "and the library would store it. Write it as ${env:VARIABLE}, or define it in the suite.",
            )
    return stored
