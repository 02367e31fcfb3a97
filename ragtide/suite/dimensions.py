"""Users' own metrics: the types of dimension, and the rules that each must keep."""

import tomllib
from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Any, Literal, Self, get_args

import regex
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from ragtide.errors import nearest
from ragtide.language.labels import plain_label
from ragtide.language.template import check_variables, fill, variables
from ragtide.suite.settings import Count, JudgeSettings, Names, Section, UserFunction

VARIABLES = ("prompt", "output", "completion", "contexts", "messages", "reference_contexts")
Operator = Literal["equals", "not_equals", "contains", "not_contains", "starts_with", "ends_with", "regex"]
OPERATORS = get_args(Operator)
PRESETS: dict[str, dict[str, Any]] = tomllib.loads(
    (files("ragtide.suite") / "presets.toml").read_text("utf-8")
)


def _at_most(limit: int, what: str) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > limit:
            raise ValueError(
                f"{what} has at most {limit:,} characters, and this has {len(text):,}. Shorten it."
            )
        return text

    return AfterValidator(check)


def _name(name: str) -> str:
    if not name or name != name.strip() or not name.isprintable() or "," in name:
        raise ValueError("a name cannot be empty, hold a comma, or begin or end with a space.")
    return name


def _template(template: str) -> str:
    check_variables(template, VARIABLES)
    return template


def _has_variable(*templates: str) -> None:
    if not any(map(variables, templates)):
        named = ", ".join(f"${{{name}}}" for name in VARIABLES)
        raise ValueError(f"at least one variable is needed, or every item would score alike. Use {named}.")


Template = Annotated[str, _at_most(20_000, "a prompt"), AfterValidator(_template)]


class Definition(Section):
    type: str
    description: Annotated[str, _at_most(100, "a description")] = ""


class _Labelled(Definition):
    pass_labels: Names
    fail_labels: Names

    @model_validator(mode="after")
    def _labels(self) -> Self:
        if not (self.pass_labels and self.fail_labels):
            raise ValueError("pass_labels and fail_labels each need at least one label.")
        seen = set()
        for label in self.pass_labels + self.fail_labels:
            if not 0 < len(label.strip()) <= 20:
                raise ValueError(f'a label has 1 to 20 characters, and "{label}" does not. Change it.')
            if plain_label(label) in seen:
                raise ValueError(
                    f'the label "{label}" is there twice. Keep it once, in one of the two lists.'
                )
            seen.add(plain_label(label))
        return self


class Prompted(Definition):
    preset: str | None = None
    prompt: Template
    judge: Annotated[
        JudgeSettings | None, BeforeValidator(lambda j: {"model": j} if isinstance(j, str) else j)
    ] = None

    @field_validator("prompt")
    @classmethod
    def _prompt(cls, prompt: str) -> str:
        _has_variable(prompt)
        return prompt


class LlmLabel(Prompted, _Labelled):
    pass


class LlmScore(Prompted):
    range: tuple[int, int] = (0, 5)
    threshold: float = 3

    @model_validator(mode="after")
    def _scale(self) -> Self:
        low, high = self.range
        if not 0 <= low < high <= 500:
            raise ValueError("range takes two whole numbers from 0 to 500, the lower first, as in [0, 5].")
        if not low <= self.threshold <= high:
            raise ValueError(
                f"the threshold, {self.threshold:g}, is outside the range. Set one from {low} to {high}."
            )
        return self


class LlmScale(Prompted):
    """Bedrock's custom metric. Where the levels have no numbers, only their labels are counted."""

    scale: Annotated[dict[str, float | str], Field(min_length=1, max_length=10)]

    @field_validator("scale")
    @classmethod
    def _levels(cls, scale: dict[str, float | str]) -> dict[str, float | str]:
        if len(set(map(plain_label, scale))) < len(scale):
            raise ValueError("a level is there twice. Keep it once.")
        if len({isinstance(value, str) for value in scale.values()}) > 1:
            raise ValueError("the levels' values must be all numbers or all text.")
        return scale


class StringMatch(Definition):
    operator: Operator = "equals"
    left: Template = "${output}"
    right: Template = "${completion}"
    ignore_case: bool | None = None

    @model_validator(mode="after")
    def _sides(self) -> Self:
        _has_variable(self.left, self.right)
        if self.operator == "regex":
            try:
                regex.compile(fill(self.right, dict.fromkeys(VARIABLES, "x")))
            except regex.error as error:
                raise ValueError(f"right is not a valid regular expression: {error}.") from None
        return self


class Similarity(Definition):
    algorithm: str
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None


class HumanLabel(_Labelled):
    pass


class PythonMetric(UserFunction, Definition):
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    higher_is_better: bool | None = None
    max_concurrency: Annotated[Count, Field(le=1024)] | None = None
    timeout: Annotated[float, Field(gt=0)] = 120
    _source: str | None = PrivateAttr(None)

    def source(self, compute: Callable[[], str]) -> str:
        """Return the hash of the function's source.

        It is kept, because a notebook's function reaches a worker without its source.
        """
        self._source = self._source if self._source and callable(self.function) else compute()
        return self._source


class Column(Definition):
    column: Annotated[str, Field(min_length=1)]
    range: tuple[float, float] = (0, 1)
    threshold: float | None = None
    higher_is_better: bool = True

    @model_validator(mode="after")
    def _scale(self) -> Self:
        low, high = self.range
        if low >= high or not low <= (low if self.threshold is None else self.threshold) <= high:
            raise ValueError("range takes two numbers, the lower first, and the threshold lies within it.")
        return self


SUITE_ONLY = ("python", "column")
"""These types belong to one suite's code or dataset, so the library and its pages do not take them."""
TYPES: dict[str, type[Definition]] = {
    "llm_label": LlmLabel,
    "llm_score": LlmScore,
    "llm_scale": LlmScale,
    "string_match": StringMatch,
    "similarity": Similarity,
    "human_label": HumanLabel,
    "python": PythonMetric,
    "column": Column,
}


def define(data: object, context: dict[str, Any] | None = None) -> Definition:
    """Return the definition with its preset filled in. With no prompt or preset, use the type's first."""
    if not isinstance(data, dict):
        raise ValueError("expected a section, with a type and its settings.")
    preset = data.get("preset")
    if preset is not None and str(preset) not in PRESETS:
        raise ValueError(f'unknown preset "{preset}". {nearest(str(preset), PRESETS)}')
    kind = str(data.get("type", PRESETS[preset]["type"] if preset else ""))
    if kind not in TYPES:
        raise ValueError(
            (f'unknown type "{kind}". ' if kind else "the type is missing. ") + nearest(kind, TYPES)
        )
    suited = [name for name, values in PRESETS.items() if values["type"] == kind]
    if preset and preset not in suited:
        advice = f"Choose from: {', '.join(suited)}." if suited else "Remove it."
        raise ValueError(f'the preset "{preset}" is not for the type {kind}. {advice}')
    if not preset and suited and "prompt" not in data:
        preset = suited[0]
    return TYPES[kind].model_validate(
        {**PRESETS[preset], **data, "preset": preset} if preset else data, context=context
    )


def warnings(name: str, definition: Definition) -> list[str]:
    if isinstance(definition, LlmScore) and definition.range[1] > 10:
        return [f'Warning: "{name}" has a range above 10, on which judges score less consistently.']
    if isinstance(definition, LlmScale) and any(
        isinstance(value, str) for value in definition.scale.values()
    ):
        return [f'The levels of "{name}" have no numbers, so it has label counts and no mean.']
    return []


def _names_fit(dimensions: dict[str, Definition]) -> dict[str, Definition]:
    for name, definition in dimensions.items():
        # Bedrock allows its custom metrics longer names than Bailian does.
        if len(name) > (limit := 70 if isinstance(definition, LlmScale | PythonMetric | Column) else 20):
            raise ValueError(
                f'a name has at most {limit} characters, and "{name}" has {len(name)}. Shorten it.'
            )
    return dimensions


Dimension = Annotated[
    SerializeAsAny[Definition], BeforeValidator(lambda data, info: define(data, info.context))
]
Dimensions = Annotated[dict[Annotated[str, AfterValidator(_name)], Dimension], AfterValidator(_names_fit)]
