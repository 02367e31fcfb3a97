"""Self-contained pages. The report and `ragtide ui` share these templates, styles and scripts."""

import base64
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import ChoiceLoader, Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup

from ragtide.language.words import language_tag
from ragtide.report import terminal
from ragtide.report.audit import audit_lines
from ragtide.report.run_text import usage_text


def render(template: str, scripts: Sequence[str] = (), **context: Any) -> str:
    """Render a page whose security policy lets only its own script run, and nothing load from elsewhere."""
    script = "\n".join(['"use strict";', *map(_source, ("page.js", *scripts))])
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    own = {"script": Markup(script), "script_hash": allowed, "style": Markup(_source("page.css"))}
    return _environment().get_template(template).render({"served": False} | context | own)


def script_data(data: object) -> Markup:
    """Return JSON that cannot close the element that holds it."""
    return Markup(json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"))


def _source(name: str) -> str:
    return _loader().get_source(_environment(), name)[0].replace("\r\n", "\n")


class _CompiledTemplates(FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: Bucket) -> None:
        # A full or vanished temporary folder must not cost the page.
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _loader() -> ChoiceLoader:
    return ChoiceLoader([PackageLoader("ragtide", f"{package}/pages") for package in ("report", "web")])


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=_loader(), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Compiling the templates takes longer than filling them. Jinja keeps the result in a private folder.
    with suppress(OSError, RuntimeError):
        environment.bytecode_cache = _CompiledTemplates(pattern=f"ragtide-{version('ragtide')}-%s.cache")
    environment.filters |= {
        "number": lambda value: "-" if value is None else f"{value:.3f}",
        "signed": lambda value: "-" if value is None else f"{value:+.3f}",
        "percent": terminal.percent_text,
        "counted": terminal.count_text,
        "seconds": terminal.seconds_text,
        "money": terminal.cost_text,
        "moment": lambda time: str(time)[:16].replace("T", " "),
        "language": language_tag,
        "audit_lines": audit_lines,
        "usage": usage_text,
        "data": script_data,
    }
    return environment
