"""The pages of the library of dimensions. Its rules are those of `ragtide.suite.library`."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from ragtide.history.library import read_library
from ragtide.metrics import text
from ragtide.suite import library
from ragtide.suite.dimensions import OPERATORS, PRESETS, SUITE_ONLY, TYPES, VARIABLES, define, warnings
from ragtide.suite.literals import hidden
from ragtide.web.responses import page
from ragtide.web.site import Site

_TYPES = {name: model for name, model in TYPES.items() if name not in SUITE_ONLY}


class Change(BaseModel):
    name: str
    was: str | None = None
    """This is the dimension's name before the change. A new one has none."""
    definition: dict[str, Any] = {}
    release: list[str] = []


def routes(site: Site) -> APIRouter:
    store = site.store
    router = APIRouter(prefix="/dimensions")

    @router.get("")
    def listed(search: str = "", type: str = "", sort: str = "newest", saved: str = "") -> HTMLResponse:
        entries = read_library(store)
        return page(
            "dimensions.html",
            found=library.search(entries, search, [type] if type else [], sort),
            chosen={"search": search, "type": type, "sort": sort},
            types=_TYPES,
            saved=saved if saved in entries else None,
            warnings=warnings(saved, define(entries[saved].definition)) if saved in entries else [],
        )

    @router.get("/edit")
    def form(name: str | None = None) -> HTMLResponse:
        entry = None if name is None else library.find(read_library(store), name)
        fields = {kind: list(model.model_fields) for kind, model in _TYPES.items()}
        return page(
            "dimension.html",
            ["dimension.js"],
            name=name,
            entry=entry,
            users=sorted(set(library.users(store, name).values())) if name else [],
            types=_TYPES,
            algorithms=text.NAMES,
            operators=OPERATORS,
            variables=VARIABLES,
            data={
                "was": name,
                "stored": entry and hidden(entry.definition),
                "presets": PRESETS,
                "fields": fields,
            },
        )

    @router.post("/save")
    def save(change: Change) -> None:
        if change.was is None:
            library.add(store, "The new dimension", {change.name: change.definition})
        else:
            library.edit(store, change.was, change.definition, change.name, released=change.release)

    @router.post("/delete")
    def delete(change: Change) -> None:
        library.delete(store, change.name, change.release)

    return router
