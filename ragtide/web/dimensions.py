"""The pages of the library of dimensions. Its rules are those of `ragtide.suite.library`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from fastapi import APIRouter
from fastapi.responses import HTMLResponse, JSONResponse

from ragtide.history.library import read_library
from ragtide.suite import library
from ragtide.suite.dimensions import PRESETS, BadField, define, warnings
from ragtide.web import dimension_words as words
from ragtide.web.dimension_form import FIELDS, BadForm, Form, checked, judges, settings_of
from ragtide.web.dimension_tries import TryForm, runs_to_try, try_form
from ragtide.web.responses import page
from ragtide.web.site import Site

F = TypeVar("F", bound=Form)


def routes(site: Site) -> APIRouter:
    store = site.store
    router = APIRouter(prefix="/dimensions")

    @router.get("")
    def listed(search: str = "", type: str = "", sort: str = "", saved: str = "") -> HTMLResponse:
        entries = read_library(store)
        type, sort = type if type in FIELDS else "", sort if sort in ("oldest", "name") else "newest"
        return _uncached(
            "dimensions.html",
            [],
            found=library.search(entries, search, [type] if type else [], sort),
            chosen={"search": search, "type": type, "sort": sort},
            types=words.translated(words.TYPES),
            saved=saved if saved in entries else None,
            warnings=warnings(saved, define(entries[saved].definition)) if saved in entries else [],
        )

    @router.get("/edit")
    def edited(name: str | None = None, run: str = "") -> HTMLResponse:
        try:
            entry = None if name is None else library.find(read_library(store), name)
        except BadField as error:
            return page("error.html", status=404, message=error.sentence)
        settings = dict(entry.definition) if entry else {}
        own_judge = settings.pop("judge", None)
        choices = {
            "type": words.TYPES,
            "preset": words.PRESETS,
            "operator": words.OPERATORS,
            "ignore_case": words.LETTER_CASE,
            "algorithm": words.ALGORITHMS,
        }
        return _uncached(
            "dimension.html",
            ["dimension.js", "dimension_try.js"],
            name=name,
            entry=entry,
            users=sorted(set(library.users(store, name).values())) if name else [],
            own_judge=own_judge and own_judge["model"],
            judges={suite: judge.model for suite, judge in judges(site).items()},
            variables=words.VARIABLES,
            data={
                "was": name,
                "opened": entry.revision if entry else "",
                "saved": settings or None,
                "presets": PRESETS,
                "fields": FIELDS,
                "choices": {field: words.translated(own) for field, own in choices.items()},
                "runs": runs_to_try(site, run),
            },
        )

    @router.post("/save")
    @_by_field
    def save(form: Form) -> object:
        data = settings_of(site, form)
        checked(form.name, data)
        if form.was is None:
            library.add(store, form.name, {form.name: data})
        else:
            if not form.keeps_judge:
                data.setdefault("judge", "")
            library.edit(store, form.was, data, form.name, released=form.release, revision=form.revision)
        return {}

    @router.post("/delete")
    @_by_field
    def delete(form: Form) -> object:
        library.delete(store, form.name, form.release, form.revision)
        return {}

    @router.post("/estimate")
    @_by_field
    def estimate(form: TryForm) -> object:
        return try_form(site, form, dry=True)

    @router.post("/try")
    @_by_field
    def tried(form: TryForm) -> object:
        return try_form(site, form, dry=False)

    return router


def _uncached(template: str, scripts: list[str], **context: Any) -> HTMLResponse:
    """Return a page that Back asks for again, as the library may have changed."""
    response = page(template, scripts, ["dimension.css"], **context)
    response.headers["Cache-Control"] = "no-store"
    return response


def _by_field(route: Callable[[F], object]) -> Callable[[F], object]:
    """Make a route answer a refusal with the `problems` that the form shows beside its fields."""

    @wraps(route)
    def answer(form: F) -> object:
        try:
            return route(form)
        except library.Outdated as error:
            return JSONResponse({"detail": str(error), "revision": error.revision}, 409)
        except BadField as error:
            refusal = BadForm({error.field or "": error.sentence})
        except BadForm as error:
            refusal = error
        return JSONResponse({"detail": str(refusal), "problems": refusal.problems}, 400)

    return answer
