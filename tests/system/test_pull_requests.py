"""Follows docs/pull-requests.md, with the page's own suite and the workflows' own scripts."""

import json
import re
import runpy
import shutil
import subprocess

import pytest
import yaml
from aiohttp import web
from support.paths import DOCS, ROOT

import ragtide

GUIDE = (DOCS / "pull-requests.md").read_text("utf-8")
QUESTIONS = (ROOT / "examples/handbook/questions.jsonl").read_text("utf-8")
ROWS = {row["question"]: row for row in map(json.loads, QUESTIONS.splitlines())}
LOST = {"main": [], "good": [], "broken": ["returns.md", "shipping.md"]}
"""The documents that each deployment's index lacks."""

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the workflows' scripts need bash")
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="this script needs jq")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def script(step, workflow="gate-artifact.yml"):
    steps = yaml.safe_load((ROOT / "deployments" / workflow).read_text())["jobs"]["gate"]["steps"]
    return next(entry["run"] for entry in steps if entry.get("name") == step)


def bash(text, **variables):
    assignments = [f"{name}={value}" for name, value in variables.items()]
    command = ["env", *assignments, "bash", "-eo", "pipefail", "-c", text]
    return subprocess.run(command, capture_output=True, text=True)


def service(request):
    """Answer with the reference where the deployment has its document, and leave the judge's calls alone."""
    if not request.path.endswith("/ask"):
        return None
    row, lost = ROWS[request.body["question"]], LOST[request.path.split("/")[1]]
    if "reference" not in row or row["gold_ids"][0] in lost:
        return web.json_response({"answer": "I don't know.", "contexts": []})
    text = row["reference"] if isinstance(row["reference"], str) else row["reference"][0]
    return web.json_response({"answer": text, "contexts": [{"text": text, "source": row["gold_ids"][0]}]})


@pytest.fixture
def deploy(project, server, monkeypatch):
    """Sets up the guide's repository, and gives a function that points the suite at a deployment."""
    project.file("evals/ragtide.toml", block("toml"))
    project.file("evals/questions.jsonl", QUESTIONS)
    server.script = service
    monkeypatch.setenv("RAGTIDE_STORE", ".ragtide")
    monkeypatch.setenv("RAG_TOKEN", "dummy-token")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    def point_at(name):
        monkeypatch.setenv("PREVIEW_URL", f"http://127.0.0.1:{server.port}/{name}")
        monkeypatch.setenv("GIT_SHA", f"sha-of-{name}")

    return point_at


@pytest.fixture
def job(project, deploy):
    """Runs the command that the workflows' step builds for an event, with only what the artifact holds."""

    def run(event, deployment, status):
        deploy(deployment)
        shutil.rmtree(project.store / "work", ignore_errors=True)
        page = project.file("summary.md", "")
        echoing = "ragtide() { printf '%s\\n' \"$@\"; }\n" + script("Evaluate")
        arguments = bash(echoing, GITHUB_EVENT_NAME=event, GITHUB_STEP_SUMMARY=page).stdout.splitlines()
        summary = project.cli(*arguments, "--json", status=status)
        assert summary["run_id"] in page.read_text("utf-8")
        return summary

    return run


def test_main_makes_the_baseline_and_pull_requests_never_become_a_reference(project, job):
    def references(summary):
        found = project.sql(f"select baseline from comparisons where run_id = '{summary['run_id']}'")
        return {row["baseline"] for row in found}

    assert not job("pull_request", "broken", status=3)["became_baseline"]
    first = job("workflow_dispatch", "main", status=3)
    assert first["became_baseline"]
    good = job("pull_request", "good", status=0)
    broken = job("pull_request", "broken", status=1)
    merged = job("push", "broken", status=1)
    assert references(good) == references(broken) == references(merged) == {first["run_id"]}

    project.cli("baseline", "--", merged["run_id"])
    assert references(job("pull_request", "broken", status=0)) == {merged["run_id"]}


def test_the_pytest_example_passes_and_fails_with_the_explanation(project, deploy, job, monkeypatch):
    monkeypatch.setattr(ragtide, "evaluate", ragtide.evaluate.fn)
    example = runpy.run_path(str(ROOT / "deployments/test_rag_gate.py"))["test_the_rag_system_is_no_worse"]
    job("push", "main", status=3)
    deploy("good")
    example()
    deploy("broken")
    with pytest.raises(AssertionError, match="recall@5"):
        example()
    assert [row["trial"] for row in project.sql("from runs order by finished_at")] == [False, True, True]


def test_the_guide_quotes_the_files():
    assert block("sh") == script("Evaluate") == script("Evaluate", "gate-s3.yml")
    example = (ROOT / "deployments/test_rag_gate.py").read_text()
    assert all(line in example for line in block("python").splitlines())


@needs_jq
@pytest.mark.parametrize("workflow", ["gate-artifact.yml", "gate-s3.yml"])
def test_an_empty_store_is_used_only_when_asked_for(project, workflow):
    def status(command, start):
        text = f"ragtide() {{ {command}; }}\n" + script("Check the store", workflow)
        return bash(text, START=start, RAGTIDE_STORE="s3://bucket/store").returncode

    project.file("empty.json", json.dumps(project.cli("runs", "--json")))
    assert status("cat empty.json", start="") == status("cat empty.json", start="false") == 1
    assert status("cat empty.json", start="true") == status("echo '[{}]'", start="") == 0
    assert status("return 2", start="true") == 2


@needs_jq
def test_the_store_is_the_newest_artifact_of_this_repositorys_main(project):
    def artifact(day, branch="main", repository=1, expired=False):
        run = {"id": day, "head_branch": branch, "repository_id": 1, "head_repository_id": repository}
        return {"created_at": f"2026-01-0{day}T00:00:00Z", "expired": expired, "workflow_run": run}

    def found(*pages, gh="cat pages.jsonl"):
        project.file("pages.jsonl", [{"artifacts": page} for page in pages])
        output = project.file("output", "")
        bash(f"gh() {{ {gh}; }}\n" + script("Find the newest store"), GITHUB_OUTPUT=output).check_returncode()
        return output.read_text().strip()

    assert found([artifact(1), artifact(4, repository=2)], [artifact(2), artifact(3, "feature")]) == "run=2"
    assert found([]) == found([artifact(1), artifact(2, expired=True)]) == "run="
    with pytest.raises(subprocess.CalledProcessError):
        found(gh="return 1")
