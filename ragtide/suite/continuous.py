"""The sections of continuous evaluation: the gate, the schedule, and whom to tell."""

from typing import Annotated, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from ragtide.errors import nearest
from ragtide.suite.settings import Names, Section

Share = Annotated[float, Field(ge=0, le=1)]
USAGE_LIMITS = ("latency_p50", "latency_p95", "cost_per_item")
"""`[gate] max` takes these beside metrics. They are the system's seconds and cost for one question."""


class Gate(Section):
    max_drop: Share = 0.02
    min: dict[str, Share] = Field(default_factory=dict)
    max: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    metrics: Names | None = None
    paired: bool = True

    @property
    def needs_baseline(self) -> bool:
        """Return whether the gate needs an earlier run. One that sets only limits can pass without it."""
        only_limits = bool(self.min or self.max) and self.model_fields_set <= {"min", "max"}
        return not only_limits and self.metrics != []

    @field_validator("max")
    @classmethod
    def _shares(cls, limits: dict[str, float]) -> dict[str, float]:
        for name, limit in limits.items():
            if limit > 1 and name not in USAGE_LIMITS:
                advice = nearest(name, USAGE_LIMITS, otherwise="Lower it.")
                raise ValueError(f'the limit of "{name}" is over 1, which no mean is. {advice}')
        return limits

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if self.metrics == [] and not (self.min or self.max):
            raise ValueError("with no metrics and no limit, every run would pass. Name a metric.")
        return self


class Schedule(Section):
    cron: str | None = None
    timezone: str = "UTC"
    on_sync: Annotated[str, Field(pattern=r"^[^*!\s][^*\n]*$")] | None = None
    settle: Annotated[float, Field(ge=0)] | None = None
    poll: Annotated[float, Field(gt=0)] | None = None

    @field_validator("timezone")
    @classmethod
    def _timezone(cls, name: str) -> str:
        if name != "UTC" and name not in (known := available_timezones()):
            raise ValueError(
                f'unknown time zone "{name}". {nearest(name, known, otherwise="Write one like Asia/Taipei.")}'
            )
        return name


class Notify(Section):
    webhook: Annotated[str, Field(pattern=r"^(https?://\S+|\$\{env:\w+\})$")] | None = None
    block: Annotated[str, Field(pattern=r"^[\w-]+/[\w-]+$")] | None = None

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if not (self.webhook or self.block):
            raise ValueError("add a webhook or a block.")
        return self
