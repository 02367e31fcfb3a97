"""What a system under test is. Each kind is one file in this package, which registers itself.

GENERATORS.add("acme", SystemKind(AcmeSettings, AcmeSystem))
"""

from typing import Protocol, cast

from ragtide.calls.server import Server
from ragtide.records import SystemInput, SystemOutput
from ragtide.suite.settings import Generator
from ragtide.suite.suite import Suite
from ragtide.suite.systems import GENERATORS, RETRIEVERS, OwnGenerator, Retriever, Service, SystemKind


class System(Protocol):
    """A system that retrieves, answers, or does both. It raises a `CallFailed` when one call fails."""

    @property
    def server(self) -> Server: ...

    async def __call__(self, given: SystemInput) -> SystemOutput: ...


def kind_of(section: str, suite: Suite) -> SystemKind | None:
    """Return the kind of the suite's "retriever" or "generator". A chat model has none."""
    if section == "retriever":
        return RETRIEVERS.get(suite.retriever.kind) if suite.retriever else None
    if suite.retrieves_and_generates:
        return GENERATORS.get("bedrock_retrieve_and_generate")
    return (
        GENERATORS.get(suite.generator.model)
        if suite.generator and "/" not in suite.generator.model
        else None
    )


def open_system(section: str, suite: Suite) -> System | None:
    """Return the suite's retriever or generator, unless it is a folder or a chat model."""
    kind = kind_of(section, suite)
    return cast(System, kind.open(section, suite)) if kind and kind.open else None


def price_name(settings: Retriever | Generator | Service) -> str:
    """Return the name under which a section's calls are recorded, and priced in `[prices]`."""
    if isinstance(settings, Generator | OwnGenerator):
        return settings.model
    return "retriever" if isinstance(settings, Service) else settings.kind
