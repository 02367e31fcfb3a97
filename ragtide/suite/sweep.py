"""The section [sweep], and the option `--vary` that stands for it."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from ragtide.errors import BadInput
from ragtide.suite.settings import OPERATIONAL, Section

_SECTIONS = ("retriever", "generator", "embedder")


class Sweep(Section):
    metric: str | None = None
    vary: dict[str, list[Any]] = Field(default_factory=dict)

    @field_validator("vary")
    @classmethod
    def _keys(cls, vary: dict[str, list[Any]]) -> dict[str, list[Any]]:
        for key, values in vary.items():
            section, *rest = key.split(".")
            if section not in _SECTIONS:
                raise ValueError(
                    f'"{key}" cannot vary, or the scores could not be compared. Name a setting of the '
                    "retriever or the generator, as in retriever.top_k."
                )
            if len(rest) == 1 and rest[0] in {*OPERATIONAL, "version"} - {"api_key_env", "profile"}:
                raise ValueError(
                    f'"{key}" changes no answer, and is the same for the whole sweep. Leave it out.'
                )
            if not values:
                raise ValueError(f'"{key}" has no values. Give some, as in [3, 5, 10].')
            try:
                json.dumps(values, allow_nan=False)
            except (TypeError, ValueError):
                raise ValueError(f'"{key}" has a date, a time, nan or inf. Put it in quotes.') from None
        return vary


def _as_written(data: Any) -> Any:
    """Read `for`, and the lists under dotted keys, which may stand in the section itself or under `vary`."""
    if not isinstance(data, dict):
        return data
    tables = {key: value for key, value in data.items() if key not in ("for", "metric", "vary")}
    vary = data.get("vary", {})
    return {
        "metric": data.get("for", data.get("metric")),
        "vary": dict(_lists(tables)) | dict(_lists(vary)) if isinstance(vary, dict) else vary,
    }


def _lists(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _lists(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


SweepSection = Annotated[Sweep, BeforeValidator(_as_written)]


def parse_vary(options: Sequence[str]) -> dict[str, list[Any]]:
    """Read `--vary KEY=A,B,C` options. The values are a TOML list without brackets, or plain words."""
    found: dict[str, list[Any]] = {}
    for option in options:
        key, _, text = (part.strip() for part in option.partition("="))
        if not text:
            raise BadInput(f"--vary {key}: expected KEY=A,B,C, as in --vary retriever.top_k=3,5,10.")
        words = (word.strip() for word in text.replace("，", ",").split(","))
        values = _toml(f"[{text}]") or [next(iter(_toml(f"[{word}]") or []), word) for word in words if word]
        found.setdefault(key, []).extend(values)
    return found


def _toml(text: str) -> list[Any] | None:
    with suppress(tomllib.TOMLDecodeError):
        return list(tomllib.loads(f"value = {text}")["value"])
    return None
