"""Users' prompt templates, with `${name}` variables. `$${` writes `${`."""

import re
from collections.abc import Collection, Mapping

from ragtide.errors import nearest

_VARIABLE = re.compile(r"(?<!\$)\$\{([^{}]*)\}|\$(\$\{)")


def variables(template: str) -> set[str]:
    return {name.strip() for name, escaped in _VARIABLE.findall(template) if not escaped}


def check_variables(template: str, known: Collection[str]) -> None:
    if "${" in _VARIABLE.sub("", template):
        raise ValueError("a variable is not closed. Add its }, or write $${ for the characters themselves.")
    if unknown := sorted(variables(template) - set(known)):
        raise ValueError(f"there is no variable ${{{unknown[0]}}}. {nearest(unknown[0], known)}")


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill in one pass, so that a `${...}` inside a value stays text."""
    return _VARIABLE.sub(lambda match: match[2] or values[match[1].strip()], template)
