"""The model servers that the suites already have. A run that a page starts may call no other."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from yarl import URL

from ragtide.errors import BadInput
from ragtide.language.translation import tr
from ragtide.metrics.registry import judge_settings
from ragtide.models.openai_server import default_base_url
from ragtide.records import digest
from ragtide.suite.dimensions import BadField, Prompted
from ragtide.suite.library import with_library
from ragtide.suite.literals import texts_in
from ragtide.suite.settings import CONNECTION, ChatModel, Generator, JudgeSettings, region_in
from ragtide.suite.suite import Suite
from ragtide.web.site import Site


class Server(NamedTuple):
    suite: Suite
    settings: ChatModel

    @property
    def title(self) -> str:
        url = self.settings.base_url
        where = URL(url).host_port_subcomponent if url else self.settings.region
        return " · ".join(filter(None, [self.settings.vendor, where, self.suite.name]))

    def connection(self) -> dict[str, Any]:
        """Return the settings that reach this server, for a judge or a generator."""
        return self.settings.model_dump(include=CONNECTION - {"batch"}, exclude_unset=True)


def server_id(settings: ChatModel) -> str:
    """Return a name for where the calls go, and for the key and the headers that go with them."""
    if not settings.remote:
        return settings.model
    where: dict[str, object]
    if settings.vendor == "bedrock":
        region = settings.region or region_in(settings.model.partition("/")[2])
        where = {"region": region, "profile": settings.profile}
    else:
        where = settings.model_dump(include={"api_key_env", "headers"})
        where["base_url"] = settings.base_url or default_base_url()
    return digest(settings.vendor, where)[:12]


def known_servers(site: Site) -> dict[str, Server]:
    found: dict[str, Server] = {}
    for server in _used(site):
        if server.settings.remote:
            found.setdefault(server_id(server.settings), server)
    return found


def check_reach(site: Site, models: Iterable[tuple[str, ChatModel]]) -> None:
    """Raise if one of these models needs a server, a variable or a file that the site's suites do not."""
    known = {need for server in _used(site) for need in _needs(server.settings)}
    for name, settings in models:
        if not _needs(settings) <= known:
            message = tr(
                '"{name}" would use a server, a key or a file that none of the suites has. '
                "Leave it out, choose another judge, or add it to a suite's file.",
                name=name,
            )
            raise BadField(message, "judge")


def _needs(settings: ChatModel) -> set[str]:
    needs = {text for text in texts_in(settings.extra_body) if "${env:" in text}
    needs = {f"{server_id(settings)} {text}" for text in needs}
    if isinstance(settings, JudgeSettings) and settings.weights:
        needs.add(str(settings.weights))
    return needs | {server_id(settings)} if settings.remote else needs


def _used(site: Site) -> Iterator[Server]:
    for name in site.suites:
        # One suite whose file is being edited must not block the others.
        with suppress(BadInput):
            suite = site.suite(name)
            # A suite has the servers of all the dimensions that it defines, whether it scores them or not.
            whole = suite.model_copy(update={"metrics": [*suite.metrics, *suite.dimensions]})
            yield from (Server(suite, settings) for _, settings in models_of(whole))


def models_of(suite: Suite) -> Iterator[tuple[str, ChatModel]]:
    """Yield each chat model with its section's or dimension's name, and the connection that it inherits."""
    if suite.judge:
        yield "judge", suite.judge
    if isinstance(suite.generator, Generator):
        yield "generator", suite.generator
    for name, definition in with_library(suite).dimensions.items():
        own = definition.judge if isinstance(definition, Prompted) and name in suite.metrics else None
        if own and (settings := judge_settings(own, suite.judge)):
            yield name, settings
