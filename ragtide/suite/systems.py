"""The system under test: the kinds of retriever, and generators that are not a chat model."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, Self

import jmespath
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ragtide.errors import nearest
from ragtide.language.template import check_variables, variables
from ragtide.registry import Registry
from ragtide.suite.literals import texts_in
from ragtide.suite.platforms import find_preset
from ragtide.suite.settings import (
    Aws,
    CallLimits,
    Count,
    Generator,
    Location,
    Section,
    UserFunction,
    variable_name,
)

VARIABLES = ("question", "history", "messages", "contexts", "session", "top_k")


class Retriever(Section):
    kind: str
    top_k: Annotated[Count, Field(le=100)] = 5
    use_history: bool = True

    @property
    def depth(self) -> int:
        """Return the most passages that the retriever gives."""
        return self.top_k


class FolderRetriever(Retriever):
    kind: str = "folder"
    path: Location
    search: Literal["keyword", "semantic", "hybrid"] = "keyword"
    chunk_size: Annotated[Count, Field(ge=20, le=1_000_000)] = 1000
    chunk_overlap: Annotated[int, Field(ge=0)] | None = None

    @property
    def overlap(self) -> int:
        return self.chunk_size // 10 if self.chunk_overlap is None else self.chunk_overlap

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if self.overlap >= self.chunk_size:
            raise ValueError("chunk_overlap must be smaller than chunk_size.")
        return self


class Rerank(Section):
    model: str
    top_k: Annotated[Count, Field(le=100)] | None = None
    metadata: dict[str, JsonValue] | None = None
    extra_body: dict[str, JsonValue] | None = None


class BedrockRetriever(Retriever, Aws):
    knowledge_base: Annotated[str, Field(min_length=10)]
    search: Annotated[
        Literal["hybrid", "semantic"] | None,
        BeforeValidator(lambda s: s.lower() if isinstance(s, str) else s),
    ] = None
    filter: dict[str, JsonValue] | None = None
    implicit_filter: dict[str, JsonValue] | None = None
    rerank: Rerank | None = None
    managed: bool = False
    max_concurrency: Annotated[Count, Field(le=1024)] = 16
    rate: Annotated[float, Field(gt=0)] | None = 9
    """The default is below the lowest quota, 10 a second for reranking and managed knowledge bases."""

    @property
    def knowledge_base_id(self) -> str:
        """`knowledge_base` may be an ARN, which only Retrieve takes. The other operations need this id."""
        return self.knowledge_base.rpartition("/")[2]

    @property
    def depth(self) -> int:
        return min(self.top_k, (self.rerank and self.rerank.top_k) or self.top_k)


def _reply_path(path: str) -> str:
    """Check a path into a reply and return it as JMESPath. It may also be written as $.a.b or a.0.b."""
    path = re.sub(r"^\$\.?", "", path.strip()) or "@"
    for form in (path, re.sub(r"(?:^|\.)(\d+)(?=$|[.\[])", r"[\1]", path)):
        with suppress(ValueError):
            jmespath.compile(form)
            return form
    example = "hits[?score > `0.5`], with a number in backticks" if "[?" in path else "data.hits"
    raise ValueError(f'"{path}" is not a path into the reply. Write one like {example}.')


def _env_only(template: str) -> str:
    """Check that a template uses only environment variables, and return it."""
    if others := sorted(name for name in variables(template) if not name.startswith("env:")):
        raise ValueError(f"${{{others[0]}}} cannot stand here. Only ${{env:VARIABLE}} can.")
    check_variables(template, variables(template))
    return template


def _with_group(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}. Mend it.") from None
    if not groups:
        raise ValueError("the pattern has no group. Put brackets around the source, as in '([^/]+)$'.")
    return pattern


ReplyPath = Annotated[str, AfterValidator(_reply_path)]
_EnvText = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), AfterValidator(_env_only)]


class Service(CallLimits):
    """A user's own system, and where in its reply the results are."""

    answer: ReplyPath | None = None
    contexts: ReplyPath | None = None
    text: ReplyPath | None = None
    source: ReplyPath | None = None
    score: ReplyPath | None = None
    input_tokens: ReplyPath | None = None
    output_tokens: ReplyPath | None = None
    session: ReplyPath | None = None
    error: ReplyPath | None = None
    source_pattern: Annotated[str, AfterValidator(_with_group)] | None = None
    version: _EnvText | None = None
    """The version changes whenever the system does. Without it, a stopped run continues only on request."""
    max_concurrency: Annotated[Count, Field(le=1024)] = 8
    timeout: Annotated[float, Field(gt=0)] = 120

    @property
    def reports_tokens(self) -> bool:
        return self.input_tokens is not None

    @model_validator(mode="after")
    def _both_counts(self) -> Self:
        if (self.input_tokens is None) != (self.output_tokens is None):
            raise ValueError('a cost needs both input_tokens and output_tokens. For none, write "`0`".')
        return self


class Http(Service):
    url: str
    method: Literal["GET", "POST", "PUT"] | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    body: JsonValue = None
    done: ReplyPath | None = None
    preset: str | None = None
    api_key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    app_id: _EnvText | None = None

    @model_validator(mode="before")
    @classmethod
    def _filled_in(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        headers, key = data.get("headers", {}), data.get("api_key_env")
        if isinstance(key, str) and isinstance(headers, dict):
            data = data | {"headers": {"Authorization": f"Bearer ${{env:{key}}}"} | headers}
        if not data.get("preset"):
            return data
        if issubclass(cls, Retriever):
            raise ValueError("a preset calls an application that answers. Put it under [generator].")
        return find_preset(str(data["preset"])).fill_in(data | {"body": cls._body(data.get("body"))})

    @field_validator("body", mode="before")
    @classmethod
    def _body(cls, body: object) -> object:
        try:
            return json.loads(body) if isinstance(body, str) else body
        except ValueError:
            raise ValueError(
                'expected a table or JSON, with variables in quotes: {"q": "${question}"}.'
            ) from None

    @property
    def url_parts(self) -> tuple[str, str]:
        """Return the URL up to the end of its host, and the rest of it."""
        start = re.sub(r"(?s)^((?:https?://)?[^/?#]*).*", r"\1", self.url)
        return start, self.url.removeprefix(start)

    @property
    def templates(self) -> list[str]:
        return [self.url, self.app_id or "", *self.headers.values(), *texts_in(self.body)]

    @model_validator(mode="after")
    def _request(self) -> Self:
        start, _ = self.url_parts
        if not re.fullmatch(r"(https?://|(?=\$))([^${}@\s]|\$\{env:\w+\})+", start):
            raise ValueError(
                "url: expected one such as https://host/path or ${env:VARIABLE}/path, "
                "and otherwise no variable or password in the host."
            )
        for template in self.templates:
            from_environment = (v for v in variables(template) if v.startswith("env:"))
            check_variables(template, [*VARIABLES, "app_id", *from_environment])
        if any(
            v != "session" and not v.startswith("env:") for h in self.headers.values() for v in variables(h)
        ):
            raise ValueError("headers: only ${env:VARIABLE} and ${session} can go in a header.")
        if self.session and not any("session" in variables(template) for template in self.templates):
            raise ValueError('session: it is never sent back. Add it to the body, as in id = "${session}".')
        if not any(variables(template) & {"question", "messages"} for template in self.templates):
            raise ValueError(
                'the service would never see the question. Add body = { query = "${question}" }.'
            )
        return self


class Python(UserFunction, Service):
    pass


class _OwnRetriever(Retriever, Service):
    @field_validator("session")
    @classmethod
    def _no_session(cls, path: str | None) -> None:
        if path:
            raise ValueError("a retriever's questions are asked apart, so it keeps no session. Remove it.")

    @field_validator("answer")
    @classmethod
    def _no_answer(cls, _: object, __: ValidationInfo) -> None:
        raise ValueError(
            'a service that also answers goes under [generator], with model = "http" or "python".'
        )


class HttpRetriever(_OwnRetriever, Http):
    pass


class PythonRetriever(_OwnRetriever, Python):
    pass


class OwnGenerator(Service):
    model: str

    @property
    def remote(self) -> bool:
        return True


class HttpGenerator(OwnGenerator, Http):
    pass


class PythonGenerator(OwnGenerator, Python):
    pass


class SystemKind(NamedTuple):
    settings: type[Section]
    """This is the class of its suite section: a `Retriever`, or for a generator an `OwnGenerator`."""
    open: Callable[[str, Any], object] | None
    """This takes the section's name and the suite, and returns a `System`. It is None for a folder."""
    is_free: bool = False
    """Its calls cost nothing and always give the same result, so they are not journalled."""


RETRIEVERS = Registry[SystemKind]("ragtide.systems")
"""These are the kinds of retriever, by `kind`."""
GENERATORS = Registry[SystemKind]("ragtide.systems")
"""These are the kinds of generator other than chat models, by `model`."""


def _retriever(data: Any, info: ValidationInfo) -> Section:
    name = str(data.get("kind", "folder")).strip().lower() if isinstance(data, dict) else "folder"
    if not (kind := RETRIEVERS.get(name)):
        raise ValueError(f'unknown kind "{name}". {nearest(name, RETRIEVERS.names())}')
    return kind.settings.model_validate(
        data | {"kind": name} if isinstance(data, dict) else data, context=info.context
    )


def _generator(data: Any, info: ValidationInfo) -> Section:
    if isinstance(data, dict) and "preset" in data:
        data = {"model": "http"} | data
    model = str(data.get("model", "/")) if isinstance(data, dict) else "/"
    kind = None if "/" in model else GENERATORS.get(model)
    return (kind.settings if kind else Generator).model_validate(data, context=info.context)


AnyRetriever = Annotated[SerializeAsAny[Retriever], BeforeValidator(_retriever)]
AnyGenerator = Annotated[SerializeAsAny[Generator | OwnGenerator], BeforeValidator(_generator)]
