"""The manual names all that the code offers, each on the page where a reader would look."""

import re

import pytest
from support.paths import DOCS

from ragtide.history.schemas import TABLES
from ragtide.metrics.registry import METRICS
from ragtide.metrics.stats import gate as verdict
from ragtide.run import resuming
from ragtide.suite import continuous, dimensions, settings, suite, sweep, systems
from ragtide.suite.reading import Read

PAGES = {
    "datasets.md": (Read,),
    "suite.md": [
        suite.Suite,
        settings.Sample,
        settings.CallLimits,
        settings.Endpoint,
        settings.Price,
        settings.Dask,
        systems.Retriever,
    ],
    "bedrock.md": [settings.Aws, settings.Guardrail, systems.BedrockRetriever, systems.Rerank],
    "dimensions.md": [dimensions.Definition, dimensions.PythonMetric],
    "gate.md": [continuous.Gate, continuous.Notify],
    "own-systems.md": [systems.Service, settings.UserFunction],
    "sweeps.md": [sweep.Sweep],
    "serving.md": [continuous.Schedule],
}
"""A section's page also explains its subclasses, unless they have a page of their own."""
BEDROCK_ONLY = {"api", "guardrail", "query_decomposition"}


def documented(page):
    spans = re.findall(r"`([^`\n]+)`", (DOCS / page).read_text("utf-8"))
    return {span.split(" = ")[0].removeprefix("generator.").strip("[]") for span in spans}


def sections(base=settings.Section):
    return [found for section in base.__subclasses__() for found in (section, *sections(section))]


def page_of(section):
    pages = [page for base in section.__mro__ for page, own in PAGES.items() if base in own]
    assert pages, f"add {section.__name__} to PAGES"
    return pages[0]


def test_the_page_on_history_names_every_table_and_column():
    names = {name for table, schema in TABLES.items() for name in (table, *schema.names)}
    assert names <= documented("history.md")


def test_the_page_on_metrics_names_every_metric():
    assert set(METRICS.names()) <= documented("metrics.md")


@pytest.mark.parametrize("section", dict.fromkeys(sections()), ids=lambda section: section.__name__)
def test_a_sections_page_names_every_setting_that_it_adds(section):
    inherited = {name for base in section.__bases__ for name in base.model_fields}
    for name in section.model_fields.keys() - inherited:
        only_bedrock = section is settings.Generator and name in BEDROCK_ONLY
        page = "bedrock.md" if only_bedrock else page_of(section)
        assert name in documented(page), f"docs/{page} does not name {name}"


def test_the_manual_shows_the_tables_that_the_code_follows():
    verdicts = "".join(f"| `{rule.verdict}` | `{rule.kind}` | {rule.when} |\n" for rule in verdict.RULES)
    assert verdicts in (DOCS / "gate.md").read_text("utf-8")
    outcomes = {True: "It is continued.", False: "A new run starts."}
    resumed = "".join(f"| {rule.when} | {outcomes[rule.continues]} |\n" for rule in resuming.RULES)
    assert resumed in (DOCS / "commands.md").read_text("utf-8")
