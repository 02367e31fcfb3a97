"""Brings the catalogues up to date with the messages in the source, and says how many lack a translation."""

import io
import tomllib
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract
from babel.messages.pofile import read_po, write_po

ROOT = Path(__file__).parent.parent
CATALOGUES = sorted((ROOT / "ragtide/language/catalogues").glob("*.po"))
_METHODS = {".py": "python", ".js": "javascript", ".html": "jinja2.ext:babel_extract"}
_KEYWORDS = {"tr": (1,), "stored": (1,)}


def messages() -> Iterator[tuple[str, str]]:
    """Yield each message with its file. Raters read the rubrics, so their words are messages too."""
    for path in sorted(
        path for top in ("ragtide", "flows", "tasks", "metrics") for path in (ROOT / top).rglob("*")
    ):
        name = path.relative_to(ROOT).as_posix()
        if path.suffix in _METHODS and any(f"{word}(".encode() in path.read_bytes() for word in _KEYWORDS):
            found = extract(
                _METHODS[path.suffix], io.BytesIO(path.read_bytes()), _KEYWORDS, options={"silent": "false"}
            )
            yield from ((message, name) for _, message, *_ in found if isinstance(message, str))
        elif path.parent.name == "rubrics" and path.suffix == ".toml":
            rubric = tomllib.loads(path.read_text("utf-8"))
            yield from ((form["ask"].strip(), name) for form in rubric["forms"])
            yield from ((label["means"], name) for label in rubric["labels"].values())
            yield from ((label.replace("_", " "), name) for label in rubric["labels"])


def main() -> None:
    found = list(messages())
    for path in CATALOGUES:
        old = read_po(io.BytesIO(path.read_bytes()))
        new = Catalog(
            locale=path.stem.replace("-", "_"),
            project="ragtide",
            header_comment="# The translations are model-written. scripts/messages.py updates this file.",
            fuzzy=False,
        )
        for message, name in found:
            new.add(message, old[message].string if message in old else "", [(name, 0)])
        content = io.BytesIO()
        write_po(content, new, width=0, omit_header=True, include_lineno=False)
        header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=utf-8\\n"\n\n'
        path.write_bytes(f"{new.header_comment}\n{header}".encode() + content.getvalue().rstrip() + b"\n")
        print(
            f"{path.name}: {sum(not one.string for one in new if one.id)} of {len(new)} lack a translation."
        )


if __name__ == "__main__":
    main()
