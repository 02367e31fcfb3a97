"""From the form's values to the settings of a run."""

import re
from dataclasses import dataclass, field
from typing import Any

from ragtide.errors import BadInput
from ragtide.history.store import rows
from ragtide.language.template import variables
from ragtide.language.translation import tr
from ragtide.suite.continuous import USAGE_LIMITS
from ragtide.suite.loading import load_suite
from ragtide.suite.settings import ChatModel
from ragtide.suite.suite import Suite
from ragtide.web.basis import Basis, Choices, basis_of, chosen
from ragtide.web.fields import Field, price_fields
from ragtide.web.servers import check_reach, known_servers, models_of, server_id
from ragtide.web.site import Site

NO_MODEL = "none"
EMBEDDED = {"judge": "local", "generator": "extractive"}
_KEPT = {"prompt", "temperature", "top_p", "max_tokens", "stop"}
"""A model that moves to another server keeps these settings. The others may suit its old server alone."""


class Mistakes(BadInput):
    """Some of the form's values are wrong."""

    def __init__(self, by_field: dict[str, str]) -> None:
        super().__init__(" ".join(by_field.values()))
        self.by_field = by_field


@dataclass
class Order:
    """What a form asks for."""

    basis: Basis
    suite: Suite
    settings: dict[str, Any]
    """These are the settings to pass to the flow, by dotted keys. They may hold secrets."""
    changes: dict[str, str] = field(default_factory=dict)
    """These are the settings that differ from the basis, as they may be shown."""


def order_of(site: Site, choices: Choices) -> Order:
    if not (basis := basis_of(site, choices)):
        raise BadInput(tr("Choose a suite, or upload a dataset."))
    form = _Form(site, basis, choices)
    form.metrics()
    form.model("judge")
    if basis.generates:
        form.model("generator")
    for name, group in basis.groups().items():
        for one in group:
            if name != "generation" or chosen(choices, "generator.server") != NO_MODEL:
                form.setting(one)
    form.check()
    suite = load_suite(basis.source, form.settings, str(site.store.root))
    check_reach(site, models_of(suite))
    return Order(basis, suite, form.settings, form.changes)


class _Form:
    def __init__(self, site: Site, basis: Basis, choices: Choices) -> None:
        self.site, self.basis, self.choices, self.suite = site, basis, choices, basis.suite
        self.settings: dict[str, Any] = dict(basis.settings)
        self.changes: dict[str, str] = {}
        self.mistakes: dict[str, str] = {}

    def metrics(self) -> None:
        names = list(dict.fromkeys(filter(None, self.choices.get("metric", self.suite.metrics))))
        if not names:
            self.mistakes["metric"] = tr("Choose at least one metric.")
        if set(names) == set(self.suite.metrics):
            return
        self.settings["metrics"], self.changes["metrics"] = names, ", ".join(names)
        if self.suite.gate:
            # A gate that names a metric which is not scored is refused.
            gate, kept = self.suite.gate.model_dump(exclude_unset=True), {*names, *USAGE_LIMITS}
            for key in gate.keys() & {"min", "max"}:
                gate[key] = {name: limit for name, limit in gate[key].items() if name in kept}
            if gate.get("metrics"):
                gate["metrics"] = [name for name in gate["metrics"] if name in kept] or None
            is_empty = gate.get("metrics") == [] and not (gate.get("min") or gate.get("max"))
            self.settings["gate"] = gate | {"metrics": None} if is_empty else gate

    def model(self, section: str) -> None:
        own: ChatModel | None = getattr(self.suite, section)
        own_server = server_id(own) if own else NO_MODEL
        where, servers = chosen(self.choices, f"{section}.server") or own_server, known_servers(self.site)
        if where in (NO_MODEL, EMBEDDED[section]):
            if where != own_server:
                self.settings[section] = None if where == NO_MODEL else {"model": where}
                self.changes[f"{section}.model"] = where
            return
        if not (server := servers.get(where)):
            self.mistakes[f"{section}.server"] = tr("Choose one from the list.")
            return
        usual = own if own and where == own_server else server.settings
        name = chosen(self.choices, f"{section}.model").strip() or usual.model.partition("/")[2]
        model = f"{usual.vendor}/{name}"
        if model != usual.model and not re.fullmatch(r"\w[\w.:/@+-]{0,300}", name):
            self.mistakes[f"{section}.model"] = tr("Enter the model's name as its server knows it.")
        if where != own_server:
            kept = own.model_dump(include=_KEPT, exclude_unset=True) if own else {}
            is_same_role = server.settings is getattr(server.suite, section)
            theirs = usual.model_dump(include=_KEPT - {"prompt"} | {"extra_body"}, exclude_unset=True)
            self.settings[section] = (theirs if is_same_role else {}) | kept | server.connection()
            self.settings[section]["model"] = model
            self.changes[f"{section}.model"] = f"{model} ({server.title})"
        elif model != usual.model:
            self.settings[f"{section}.model"] = self.changes[f"{section}.model"] = model
        self._price(section, model, server.suite, moved=where != own_server)

    def _price(self, section: str, model: str, lender: Suite, moved: bool) -> None:
        given = {one.key: self._value(one) for one in price_fields(section)}
        price: object = None
        if any(value is not None for value in given.values()):
            for key in (key for key, value in given.items() if value is None):
                self.mistakes.setdefault(key, tr("Give both prices, or neither."))
            price = dict(zip(("input", "output"), given.values(), strict=True))
            self.changes |= {key: chosen(self.choices, key) for key in given}
        elif moved or (model not in self.suite.prices and f"{section}.model" in self.changes):
            # A model of the same name can have another price on another server.
            price = lender.prices.get(model)
        if price:
            self.settings["prices"] = self.settings.get("prices", self.suite.prices) | {model: price}

    def setting(self, one: Field) -> None:
        text = chosen(self.choices, one.key).strip()
        if text == one.own(self.suite).strip() or (value := self._value(one)) is None:
            return
        self.changes[one.key] = text
        section, _, name = one.key.partition(".")
        if section in ("columns", "read"):
            # Saying how to read an upload is part of defining it, where a dotted key would make a trial.
            self.settings[section] = self.settings.get(section, {}) | {name: value}
        else:
            self.settings[one.key] = value

    def _value(self, one: Field) -> object:
        try:
            return one.read(text) if (text := chosen(self.choices, one.key).strip()) else None
        except ValueError as error:
            self.mistakes[one.key] = str(error)
            return None

    def check(self) -> None:
        prompt = self.settings.get("generator.prompt")
        if prompt and not self.suite.retrieves_and_generates:
            used = variables(prompt)
            if "question" not in used or not used <= {"question", "contexts"}:
                self.mistakes["generator.prompt"] = tr(
                    "The prompt must hold ${question}, and no other variable than ${contexts}."
                )
        if not (self.basis.file or self.basis.rescore) and self._is_taken(self.settings["name"]):
            self.mistakes["name"] = tr("A suite's file already has this name. Choose another.")
        if self.mistakes:
            raise Mistakes(self.mistakes)

    def _is_taken(self, name: str) -> bool:
        """Under a suite's name, a run of other questions would count as that suite's last pass."""
        with self.site.store.connect(["runs"]) as connection:
            found = rows(connection, "select 1 from runs where suite = $1 and suite_file is not null", name)
        return bool(found) or name in self.site.suites
