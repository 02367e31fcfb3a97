"""The sections of a suite."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)
from yarl import URL

from ragtide.errors import nearest
from ragtide.language.template import check_variables, variables


def _beside_suite(path: Path, info: ValidationInfo) -> Path:
    if re.match(r"\w{2,}:/", path.as_posix()):
        raise ValueError("only local paths are supported. Name a file or folder on this machine.")
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


def check_url(url: str) -> str:
    parsed = URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("expected a URL such as http://127.0.0.1:8000/v1.")
    if parsed.user or parsed.password or set(parsed.query) - {"api-version"}:
        raise ValueError("a URL must hold no key or password. Put it in the variable that api_key_env names.")
    return url


Location = Annotated[Path, AfterValidator(_beside_suite)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Count = Annotated[int, Field(ge=1, strict=True)]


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


class Retriever(Section):
    kind: Literal["folder"] = "folder"
    path: Location
    search: Literal["keyword", "semantic", "hybrid"] = "keyword"
    top_k: Annotated[Count, Field(le=100)] = 5
    chunk_size: Annotated[Count, Field(ge=20, le=1_000_000)] = 1000
    chunk_overlap: Annotated[int, Field(ge=0)] | None = None
    use_history: bool = True

    @property
    def overlap(self) -> int:
        return self.chunk_size // 10 if self.chunk_overlap is None else self.chunk_overlap

    @model_validator(mode="after")
    def _overlap_fits(self) -> Self:
        if self.overlap >= self.chunk_size:
            raise ValueError("chunk_overlap must be smaller than chunk_size.")
        return self


class Endpoint(Section):
    """A model, and how to reach it."""

    EMBEDDED: ClassVar[str] = "local"

    model: str
    base_url: Annotated[str, AfterValidator(check_url)] | None = None
    api_key_env: str = "OPENAI_API_KEY"
    max_concurrency: Annotated[Count, Field(le=1024)] = 64
    timeout: Annotated[float, Field(gt=0)] = 60

    @property
    def remote(self) -> bool:
        return self.model != self.EMBEDDED

    @field_validator("model")
    @classmethod
    def _model(cls, model: str) -> str:
        if model != cls.EMBEDDED and not re.fullmatch(r"openai/\S.*", model):
            raise ValueError(
                f'unknown model "{model}". Use "{cls.EMBEDDED}", '
                'or "openai/NAME" for a model on any OpenAI-compatible server.'
            )
        return model

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("expected the name of an environment variable, not the key itself.")
        return name


class Embedder(Endpoint):
    model: str = "local"
    max_concurrency: Annotated[Count, Field(le=1024)] = 8


class ChatModel(Endpoint):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    max_tokens: Count | None = None
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)


class Judge(ChatModel):
    temperature: Annotated[float, Field(ge=0, le=2)] | None = 0
    max_tokens: Count | None = 1024


class Generator(ChatModel):
    EMBEDDED: ClassVar[str] = "extractive"

    prompt: str | None = None
    timeout: Annotated[float, Field(gt=0)] = 120

    @field_validator("prompt")
    @classmethod
    def _prompt(cls, prompt: str | None) -> str | None:
        if prompt is not None:
            check_variables(prompt, ("question", "contexts"))
            if "question" not in variables(prompt):
                raise ValueError("the model would never see the question. Add ${question}.")
        return prompt


class Price(Section):
    """Per million tokens, in any one currency."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6
