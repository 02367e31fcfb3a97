"""Users' own metrics: the types of dimension, and the rules that each must keep."""

import tomllib
from collections.abc import Callable, Iterable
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

from ragtide.errors import BadInput, nearest
from ragtide.language.labels import plain_label
from ragtide.language.template import check_variables, fill, variables
from ragtide.language.translation import stored, tr
from ragtide.suite.settings import Count, JudgeSettings, Names, Section, UserFunction

VARIABLES = ("prompt", "output", "completion", "contexts", "messages", "reference_contexts")
Operator = Literal["equals", "not_equals", "contains", "not_contains", "starts_with", "ends_with", "regex"]
OPERATORS = get_args(Operator)
PRESETS: dict[str, dict[str, Any]] = tomllib.loads(
    (files("ragtide.suite") / "presets.toml").read_text("utf-8")
)


class BadField(BadInput, ValueError):
    """A broken rule. A form shows `sentence` beside `field`, which by default is the one being validated.

    `in_terminal` stands in for a sentence whose advice suits only a form.
    """

    def __init__(self, sentence: str, field: str | None = None, in_terminal: str | None = None) -> None:
        super().__init__(in_terminal or sentence)
        self.sentence, self.field = sentence, field


def _check_length(text: str, limit: int, field: str | None = None, prefix: str = "") -> str:
    if len(text) > limit:
        sentence = tr(
            "This can have at most {limit:,} characters, and has {length:,}. Shorten it.",
            limit=limit,
            length=len(text),
        )
        raise BadField(sentence, field, prefix + sentence)
    return text


def _at_most(limit: int) -> AfterValidator:
    return AfterValidator(lambda text: _check_length(text, limit))


def _name(name: str) -> str:
    if not name or name != name.strip() or not name.isprintable() or "," in name:
        raise BadField(tr("A name cannot be empty, hold a comma, or begin or end with a space."), "name")
    return name


def _written(names: Iterable[str]) -> str:
    return ", ".join(f"${{{name}}}" for name in names)


def _template(template: str) -> str:
    try:
        check_variables(template, VARIABLES)
    except ValueError as error:
        sentence = tr("A variable lacks its closing brace. Add it.")
        if unknown := sorted(variables(template) - set(VARIABLES)):
            sentence = tr(
                "There is no variable {unknown}. Use one of these: {known}.",
                unknown=_written(unknown[:1]),
                known=_written(VARIABLES),
            )
        raise BadField(sentence, in_terminal=str(error)) from None
    return template


def _has_variable(field: str, *templates: str) -> None:
    if not any(map(variables, templates)):
        sentence = tr(
            "Use at least one variable, or every item would score alike: {known}.", known=_written(VARIABLES)
        )
        raise BadField(sentence, field)


Template = Annotated[str, _at_most(20_000), AfterValidator(_template)]


class Definition(Section):
    type: str
    description: Annotated[str, _at_most(100)] = ""


class _Labelled(Definition):
    pass_labels: Names
    fail_labels: Names

    @model_validator(mode="after")
    def _labels(self) -> Self:
        seen = set()
        for field, labels in (("pass_labels", self.pass_labels), ("fail_labels", self.fail_labels)):
            if not labels:
                raise BadField(tr("Give at least one label that passes, and one that fails."), field)
            for label in labels:
                if not 0 < len(label.strip()) <= 20:
                    sentence = tr(
                        'A label has 1 to 20 characters, and "{label}" does not. Change it.', label=label
                    )
                    raise BadField(sentence, field)
                if plain_label(label) in seen:
                    sentence = tr(
                        'The label "{label}" is there twice. Keep it once, in one of the two lists.',
                        label=label,
                    )
                    raise BadField(sentence, field)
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
        _has_variable("prompt", prompt)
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
            raise BadField(tr("The range takes two whole numbers from 0 to 500, the lower first."), "range")
        if not low <= self.threshold <= high:
            sentence = tr(
                "The threshold, {threshold:g}, is outside the range. Set one from {low} to {high}.",
                threshold=self.threshold,
                low=low,
                high=high,
            )
            raise BadField(sentence, "threshold")
        return self


class LlmScale(Prompted):
    """Bedrock's custom metric. Where the levels have no numbers, only their labels are counted."""

    scale: Annotated[dict[str, float | str], Field(min_length=1, max_length=10)]

    @field_validator("scale")
    @classmethod
    def _levels(cls, scale: dict[str, float | str]) -> dict[str, float | str]:
        if len(set(map(plain_label, scale))) < len(scale):
            raise BadField(tr("A level is there twice. Keep it once."))
        if len({isinstance(value, str) for value in scale.values()}) > 1:
            raise BadField(tr("The levels' values must be all numbers or all text."))
        return scale


class StringMatch(Definition):
    operator: Operator = "equals"
    left: Template = "${output}"
    right: Template = "${completion}"
    ignore_case: bool | None = None

    @model_validator(mode="after")
    def _sides(self) -> Self:
        _has_variable("left", self.left, self.right)
        if self.operator == "regex":
            try:
                regex.compile(fill(self.right, dict.fromkeys(VARIABLES, "x")))
            except regex.error as error:
                sentence = tr("The right side is not a valid regular expression: {reason}.", reason=error)
                raise BadField(sentence, "right") from None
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
        return [
            stored(
                'Warning: "{name}" has a range above 10, on which judges score less consistently.', name=name
            )
        ]
    if isinstance(definition, LlmScale) and any(
        isinstance(value, str) for value in definition.scale.values()
    ):
        return [
            stored('The levels of "{name}" have no numbers, so it has label counts and no mean.', name=name)
        ]
    return []


def _names_fit(dimensions: dict[str, Definition]) -> dict[str, Definition]:
    for name, definition in dimensions.items():
        # Bedrock allows its custom metrics longer names than Bailian does.
        limit = 70 if isinstance(definition, LlmScale | PythonMetric | Column) else 20
        _check_length(name, limit, "name", f'the name "{name}": ')
    return dimensions


Dimension = Annotated[
    SerializeAsAny[Definition], BeforeValidator(lambda data, info: define(data, info.context))
]
Dimensions = Annotated[dict[Annotated[str, AfterValidator(_name)], Dimension], AfterValidator(_names_fit)]
