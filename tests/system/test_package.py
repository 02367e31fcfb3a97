import re
import shutil
import subprocess
import zipfile

import pytest
from support.paths import DOCS, ROOT

from ragtide.history.schemas import TABLES
from ragtide.metrics.registry import METRICS
from ragtide.metrics.stats import gate as verdict
from ragtide.run import resuming
from ragtide.suite.settings import Section

INSTALLED = {
    "ragtide": "ragtide",
    "flows": "ragtide/flows",
    "tasks": "ragtide/tasks",
    "metrics": "ragtide/metrics",
    "examples/handbook": "ragtide/example",
}


@pytest.mark.skipif(
    not (shutil.which("uv") and (ROOT / ".git").exists()), reason="needs uv and a git checkout"
)
def test_the_wheel_holds_exactly_the_tracked_source(tmp_path):
    listed = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    tracked = [name for name in listed if (ROOT / name).is_file()]
    for name in tracked:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run(["uv", "build", "--wheel", "--quiet"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {
        name.replace(folder, target, 1)
        for name in tracked
        for folder, target in INSTALLED.items()
        if name.startswith(f"{folder}/")
    }


def documented(page):
    spans = re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text("utf-8"))
    return {span.split(" = ")[0].removeprefix("generator.") for span in spans}


def sections(base=Section):
    return [found for section in base.__subclasses__() for found in (section, *sections(section))]


def test_the_docs_name_every_column_metric_and_setting():
    assert {name for table, schema in TABLES.items() for name in (table, *schema.names)} <= documented(
        "history.md"
    )
    assert set(METRICS.names()) <= documented("metrics.md")
    pages = ("dimensions.md", "bedrock.md", "own-systems.md", "gate.md", "serving.md")
    named = {name.strip("[]") for name in documented("suite.md")}
    assert {name for section in sections() for name in section.model_fields} <= named.union(
        *map(documented, pages)
    )


def test_the_manual_shows_the_tables_that_the_code_follows():
    verdicts = "".join(f"| `{rule.verdict}` | `{rule.kind}` | {rule.when} |\n" for rule in verdict.RULES)
    assert verdicts in (DOCS / "gate.md").read_text("utf-8")
    outcomes = {True: "It is continued.", False: "A new run starts."}
    resumed = "".join(f"| {rule.when} | {outcomes[rule.continues]} |\n" for rule in resuming.RULES)
    assert resumed in (DOCS / "commands.md").read_text("utf-8")
