"""Users' prompt templates, with `${name}` variables."""

import re
from collections.abc import Collection, Mapping

from ragtide.errors import nearest

_VARIABLE = re.compile(r"\$\{\s*([^{}]*?)\s*\}")


def variables(template: str) -> set[str]:
    return set(_VARIABLE.findall(template))


def check_variables(template: str, known: Collection[str]) -> None:
    if unknown := sorted(variables(template) - set(known)):
        raise ValueError(f"there is no variable ${{{unknown[0]}}}. {nearest(unknown[0], known)}")


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill in one pass, so that a `${...}` inside a value stays text."""
    return _VARIABLE.sub(lambda match: values[match[1]], template)
