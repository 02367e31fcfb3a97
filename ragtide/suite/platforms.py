"""Presets for the platforms that applications are built on. Each is a file in `ragtide/systems/presets/`."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from ragtide.errors import nearest


@dataclass(frozen=True)
class Preset:
    route: str
    """This is the endpoint's path. The suite's `url` may hold none of it, its start or all of it."""
    settings: dict[str, Any]
    """These are the defaults of the suite's section."""
    app_id: str | None = None
    """This says what `app_id` is, on a platform that needs one."""
    cited: str | None = None
    """This is the path to the passages, where a reply has only those that its answer cites."""
    marks: str | None = None
    """This regex matches a citation mark that names passages by id. Its first group holds the ids."""
    passage_id: str | None = None
    """This is the path to that id within a passage."""
    session_seconds: float | None = None
    """The platform forgets a session that has been idle for this long, and does not say so."""
    no_passages: str | None = None
    """This notice is given where a reply has no passages."""

    def fill_in(self, section: dict[str, Any]) -> dict[str, Any]:
        """Return the section with the preset's settings wherever it has none of its own."""
        if self.app_id and not section.get("app_id"):
            raise ValueError(f"app_id is missing. Add {self.app_id}.")
        if "authorization" not in (str(name).lower() for name in section.get("headers") or ()):
            raise ValueError("api_key_env is missing. Name the environment variable that holds the key.")
        return dict(_merged(self.settings, section))


@cache
def find_preset(name: str) -> Preset:
    folder = files("ragtide") / "systems" / "presets"
    known = {file.name.removesuffix(".toml"): file for file in folder.iterdir()}
    if name not in known:
        raise ValueError(f'unknown preset "{name}". {nearest(name, known)}')
    return Preset(**tomllib.loads(known[name].read_text("utf-8")))


def _merged(default: Any, given: Any) -> Any:
    if isinstance(default, dict) and isinstance(given, dict):
        return {key: _merged(default.get(key), given.get(key)) for key in default | given}
    return default if given is None else given
