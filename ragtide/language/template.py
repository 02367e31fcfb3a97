"""Users' prompt templates, with `${name}` variables. `$${` writes `${`."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from ragtide.errors import BadInput, nearest

_VARIABLE = re.compile(r"(?<!\$)\$\{([^{}]*)\}|\$(\$\{)")


def variables(template: str) -> set[str]:
    return {name.strip() for name, escaped in _VARIABLE.findall(template) if not escaped}


def check_variables(template: str, known: Collection[str]) -> None:
    if "${" in _VARIABLE.sub("", template):
        raise ValueError("a variable is not closed. Add its }, or write $${ for the characters themselves.")
    if unknown := sorted(variables(template) - set(known)):
        raise ValueError(f"there is no variable ${{{unknown[0]}}}. {nearest(unknown[0], known)}")


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill in the template in one pass, so that a `${...}` inside a value stays text."""
    return _VARIABLE.sub(lambda match: match[2] or values[match[1].strip()], template)


def environment(section: str, templates: Iterable[str]) -> dict[str, str]:
    """Return the value of each `${env:NAME}` in the templates. One that is not set is bad input."""
    named = {name for template in templates for name in variables(template) if name.startswith("env:")}
    values = {name: os.environ.get(name.removeprefix("env:"), "").strip() for name in sorted(named)}
    for name, value in values.items():
        if not value or not value.isprintable():
            raise BadInput(
                f"{section}: the environment variable {name[4:]} is empty or not one line. Set it."
            )
    return values
