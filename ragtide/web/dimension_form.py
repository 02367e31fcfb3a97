"""What a dimension's form sends, and the definition that it may stand for.

A form sends no settings of a judge. It names a suite whose judge to copy, so it can reach no other server,
key or file.
"""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from ragtide.errors import BadInput
from ragtide.language.translation import stored, tr
from ragtide.metrics.registry import is_reserved
from ragtide.models.openai_server import default_base_url
from ragtide.suite.dimensions import SUITE_ONLY, TYPES, BadField, Definition
from ragtide.suite.library import DEFINITIONS
from ragtide.suite.settings import JudgeSettings
from ragtide.web.site import Site

FIELDS = {kind: list(model.model_fields) for kind, model in TYPES.items() if kind not in SUITE_ONLY}
_EXPECTED = {
    "range": stored("The range takes two whole numbers from 0 to 500, the lower first."),
    "scale": stored("Give 1 to 10 levels, each with its value."),
    "threshold": stored("Give a number from the lowest score to the highest."),
}
"""These sentences stand in for pydantic's own."""


class Form(BaseModel):
    name: str = ""
    was: str | None = None
    """This is the dimension's name before the change. A new one has none."""
    revision: str = ""
    """The form was opened on this revision of the dimension."""
    definition: dict[str, Any] = {}
    judge_of: str | None = None
    """The dimension is to have this suite's judge as its own."""
    keeps_judge: bool = False
    release: list[str] = []


class BadForm(BadInput):
    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(" ".join(problems.values()))
        self.problems = problems
        """This maps each field to what is wrong with it."""


def judges(site: Site) -> dict[str, JudgeSettings]:
    """Return the judges that can follow a prompt, by suite. A suite that no longer loads offers none."""
    found = {}
    for name in site.suites:
        with suppress(BadInput):
            if (judge := site.suite(name).judge) and judge.remote:
                found[name] = judge
    return found


def settings_of(site: Site, form: Form) -> dict[str, Any]:
    """Return the form's settings, with the judge that it chose from a suite."""
    data = dict(form.definition)
    if (fields := FIELDS.get(str(data.get("type")))) is None:
        raise BadField(tr("Choose one of the types in the list."), "type")
    if data.pop("judge", None) or (form.judge_of is not None and form.judge_of not in judges(site)):
        raise BadField(tr("Choose one of the judges in the list."), "judge")
    if unknown := sorted(data.keys() - fields):
        raise BadField(tr("This form cannot set these: {names}.", names=", ".join(unknown)))
    if form.judge_of is not None and "judge" in fields:
        judge = judges(site)[form.judge_of]
        data["judge"] = judge.model_dump(mode="json", exclude_unset=True)
        if judge.vendor == "openai":
            # A judge that names no server would take its key to that of any suite that uses the dimension.
            data["judge"]["base_url"] = judge.base_url or default_base_url()
    return data


def checked(name: str, data: dict[str, Any]) -> Definition:
    """Return the definition, or raise with a sentence for each field that breaks a rule."""
    problems = {}
    if is_reserved(name):
        problems["name"] = tr('"{name}" is a built-in metric. Choose another name.', name=name)
    try:
        definition = DEFINITIONS.validate_python({name: data})[name]
    except ValidationError as error:
        for problem in error.errors():
            field = "".join(map(str, problem["loc"][1:2]))
            if isinstance(cause := problem.get("ctx", {}).get("error"), BadField):
                problems[cause.field or field] = cause.sentence
            else:
                problems[field] = tr(_EXPECTED[field]) if field in _EXPECTED else tr("Check this value.")
    if problems:
        raise BadForm(problems)
    return definition
