"""The sections of a suite."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)
from yarl import URL

from ragtide.errors import BadInput, nearest
from ragtide.files import PathLike, resolve_path
from ragtide.language.template import check_variables, variables


def _beside_suite(path: object, info: ValidationInfo) -> PathLike:
    if not isinstance(path, str | PathLike):
        raise ValueError("expected a path, in quotes.")
    try:
        return resolve_path(path, (info.context or {}).get("folder", Path()))
    except BadInput as error:
        raise ValueError(str(error)) from None


def check_url(url: str) -> str:
    parsed = URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("expected a URL such as http://127.0.0.1:8000/v1.")
    if parsed.user or parsed.password:
        raise ValueError("a URL must hold no key or password. Put it in the variable that api_key_env names.")
    return url


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("expected the name of an environment variable, not the key itself.")
    return name


Location = Annotated[PathLike, PlainValidator(_beside_suite), PlainSerializer(str)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Count = Annotated[int, Field(ge=1, strict=True)]


OPERATIONAL = {"max_concurrency", "timeout", "rate", "api_key_env", "profile", "batch"}
"""These settings change how a run goes but not its results, so a stopped run resumes if they change."""
CONNECTION = {*OPERATIONAL, "base_url", "region", "headers"}
"""These settings say how to reach a model's server."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and (unknown := [key for key in data if key not in cls.model_fields]):
            raise ValueError(" ".join(f'unknown key "{k}". {nearest(k, cls.model_fields)}' for k in unknown))
        return data


class Sample(Section):
    size: int | Literal["all"] = 1000
    by: Names | None = None
    seed: int = 0

    @field_validator("size", mode="before")
    @classmethod
    def _size(cls, size: object) -> object:
        if size != "all" and not (type(size) is int and size >= 1):
            raise ValueError('expected a whole number from 1 up, or "all".')
        return size


class CallLimits(Section):
    """The limits on a section's calls."""

    max_concurrency: Annotated[Count, Field(le=1024)] = 64
    timeout: Annotated[float, Field(gt=0)] = 60
    rate: Annotated[float, Field(gt=0)] | None = None


def _function(value: object) -> object:
    if callable(value) or (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.]+", value)):
        return value
    raise ValueError('expected a module and a function in it, as in "my_rag:answer".')


def _function_name(function: Any) -> str:
    named = getattr(function, "func", function)
    qualified = f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', type(named).__name__)}"
    return function if isinstance(function, str) else qualified


class UserFunction(Section):
    """A function of the user's: its name as `module:name`, or in a Python call the function itself."""

    function: Annotated[str | Callable[..., Any], PlainValidator(_function), PlainSerializer(_function_name)]
    path: Annotated[Location, Field(validate_default=True)] = Path()
    """The function is imported from this folder."""

    @property
    def function_name(self) -> str:
        return _function_name(self.function)


def region_in(name: str) -> str | None:
    """Return the region of an ARN, which is called if the settings name none."""
    found = re.match(r"arn:[^:]*:[^:]*:([^:]+):", name)
    return found[1] if found else None


class Aws(CallLimits):
    region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None
    profile: str | None = None


class Endpoint(Aws):
    """A model, and how to reach it."""

    EMBEDDED: ClassVar[str] = "local"

    model: str
    base_url: Annotated[str, AfterValidator(check_url)] | None = None
    api_key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], str] = Field(default_factory=dict)

    @property
    def vendor(self) -> str:
        return self.model.partition("/")[0]

    @property
    def remote(self) -> bool:
        return self.model != self.EMBEDDED

    @field_validator("model")
    @classmethod
    def _model(cls, model: str) -> str:
        if model != cls.EMBEDDED and not re.fullmatch(r"\w+/\S.*", model):
            raise ValueError(
                f'unknown model "{model}". Use "{cls.EMBEDDED}", '
                '"openai/NAME" for a model on any OpenAI-compatible server, or "bedrock/ID".'
            )
        return model

    @model_validator(mode="after")
    def _takes_headers(self) -> Self:
        if self.headers and (self.vendor == "bedrock" or not self.remote):
            raise ValueError(f"headers: {self.model} takes none. Remove them.")
        return self


class EmbedderSettings(Endpoint):
    model: str = "local"
    max_concurrency: Annotated[Count, Field(le=1024)] = 8


class ChatModel(Endpoint):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    max_tokens: Count | None = None
    stop: Names = Field(default_factory=list)
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)


class JudgeSettings(ChatModel):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = 0
    max_tokens: Count | None = 1024
    weights: Location | None = None
    """The local judge uses the weights in this file, in place of its own."""
    batch: Annotated[bool, Field(strict=True)] = False

    @property
    def uses_batches(self) -> bool:
        """A dimension's judge inherits `batch`, and ignores it if it has no batch API."""
        return self.batch and self.vendor == "openai"

    @model_validator(mode="after")
    def _takes_batch(self) -> Self:
        if self.batch and not self.uses_batches:
            raise ValueError(
                f'batch is for an "openai/NAME" model at OpenAI or DashScope, not {self.model}. '
                "Set batch = false."
            )
        return self

    @model_validator(mode="after")
    def _takes_weights(self) -> Self:
        if self.weights and self.remote:
            raise ValueError('weights are for model = "local". Remove them.')
        return self


class Guardrail(Section):
    id: str
    version: Annotated[str, BeforeValidator(str)] = "DRAFT"


class Generator(ChatModel):
    EMBEDDED: ClassVar[str] = "extractive"

    api: Literal["converse", "retrieve_and_generate"] = "converse"
    prompt: str | None = None
    guardrail: Guardrail | None = None
    query_decomposition: bool = False
    timeout: Annotated[float, Field(gt=0)] = 120

    @model_validator(mode="after")
    def _fits_its_api(self) -> Self:
        whole = self.api == "retrieve_and_generate"
        if self.vendor != "bedrock" and (whole or self.guardrail):
            raise ValueError('guardrail and api are Bedrock\'s. Use model = "bedrock/ID", or remove them.')
        if self.query_decomposition and not whole:
            raise ValueError('query_decomposition needs api = "retrieve_and_generate".')
        if self.prompt is None:
            return self
        if whole and ("$search_results$" not in self.prompt or len(self.prompt) > 4000):
            raise ValueError(
                "prompt: RetrieveAndGenerate needs $search_results$, in at most 4,000 characters."
            )
        if not whole:
            check_variables(self.prompt, ("question", "contexts"))
            if "question" not in variables(self.prompt):
                raise ValueError("prompt: the model would never see the question. Add ${question}.")
        return self


class Price(Section):
    """A model's price per million tokens, in any one currency."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]
    cache_read: Annotated[float, Field(ge=0)] | None = None
    cache_write: Annotated[float, Field(ge=0)] | None = None
    batch_input: Annotated[float, Field(ge=0)] | None = None
    batch_output: Annotated[float, Field(ge=0)] | None = None

    @property
    def in_batch(self) -> "Price":
        """Return the price in a batch, which is half unless it is given. No cache discount is added."""
        return Price(
            input=self.input / 2 if self.batch_input is None else self.batch_input,
            output=self.output / 2 if self.batch_output is None else self.batch_output,
        )

    def of(self, input_tokens: int, output_tokens: int, cache_read: int = 0, cache_write: int = 0) -> float:
        """Return a call's cost. Cached tokens are among `input_tokens`, and by default cost the same."""
        cost = output_tokens * self.output
        for tokens, price in ((cache_read, self.cache_read), (cache_write, self.cache_write)):
            if price is not None:
                cached = max(0, min(tokens, input_tokens))
                cost, input_tokens = cost + cached * price, input_tokens - cached
        return (cost + input_tokens * self.input) / 1e6


class Dask(Section):
    address: Annotated[str, Field(pattern=r"^(tcp|tls)://[^\s@/]+:\d+$")]
    """This is the scheduler's address."""
