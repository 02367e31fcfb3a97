"""Self-contained pages. The report and `ragtide ui` share these templates, styles and scripts."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import ChoiceLoader, Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from ragtide.language.translation import LANGUAGES, current_language, retranslate, tr
from ragtide.language.words import language_tag
from ragtide.report import terminal
from ragtide.report.audit import audit_lines
from ragtide.report.run_text import usage_text

_MESSAGE = re.compile(r'\btr\(\s*("(?:[^"\\]|\\.)*")')


def render(template: str, scripts: Sequence[str] = (), styles: Sequence[str] = (), **context: Any) -> str:
    """Render a page in the current language. Only its own script runs, and nothing loads from elsewhere."""
    shared = ("page.js", "post.js") if context.get("served") else ("page.js",)
    script = "\n".join(['"use strict";', *map(_source, (*shared, *scripts))])
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    wanted = map(json.loads, _MESSAGE.findall(script))
    own = {
        "script": Markup(script),
        "script_hash": allowed,
        "style": Markup("".join(map(_source, ("page.css", *styles)))),
        "language": current_language(),
        "languages": LANGUAGES,
        "messages": {message: tr(message) for message in wanted if tr(message) != message},
    }
    return _environment().get_template(template).render({"served": False} | context | own)


def _in_markup(message: str, /, **values: object) -> Markup:
    """Translate a template's message. Values are escaped unless they are markup, and `code` is set so."""
    text = Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(tr(message)))))
    return text.format(**values) if values else text


def _moment(time: datetime | str) -> Markup:
    """Return a time in UTC, which page.js turns into the reader's own."""
    utc = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(UTC)
    return Markup(f'<time datetime="{utc:%Y-%m-%dT%H:%M:%SZ}">{utc:%Y-%m-%d %H:%M} UTC</time>')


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
    environment.globals["tr"] = _in_markup
    environment.filters |= {
        "number": lambda value: "-" if value is None else f"{value:.3f}",
        "signed": lambda value: "-" if value is None else f"{value:+.3f}",
        "percent": terminal.percent_text,
        "counted": terminal.count_text,
        "seconds": terminal.seconds_text,
        "money": terminal.cost_text,
        "moment": _moment,
        "retranslate": retranslate,
        "language": language_tag,
        "audit_lines": audit_lines,
        "usage": usage_text,
        "data": script_data,
    }
    return environment
