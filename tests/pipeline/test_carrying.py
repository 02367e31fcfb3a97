"""A run after a sync keeps the answers whose passages are unchanged, and no answer that may be stale."""

import itertools
import re
from datetime import timedelta

import pytest
from support.stand_in import error

from ragtide.run.request import RunRequest, Trigger
from ragtide.suite.loading import load_suite

COUNT = 40


def rows(count=COUNT):
    return [
        {"id": f"q{n}", "question": f"What is code{n}?", "reference": f"value{n}", "contexts": [f"value{n}"]}
        for n in range(count)
    ]


class Models:
    """A generator that words each answer anew, and a judge that fails the answers that say "wrong"."""

    def __init__(self, server):
        self.server, self.wrong, self._wording = server, set(), itertools.count()
        server.script = self

    def __call__(self, request):
        if request.schema:
            return request.verdict(-1 if "wrong#" in request.text else 0)
        number = int(re.findall(r"code(\d+)\?", request.text)[-1])
        return f"{'wrong' if number in self.wrong else f'value{number} '}#{next(self._wording)}"

    def generated(self):
        """The number of answers asked for since the last look."""
        found = sum(not request.schema for request in self.server.requests)
        self.server.requests.clear()
        return found


@pytest.fixture
def models(server):
    return Models(server)


def write(project, server, dataset=None, generator=None, **sections):
    generator = server.section(**generator or {})
    sections = {"generator": generator, "judge": server.section(model="openai/judge"), "gate": {}} | sections
    return project.write(dataset or rows(), ["correctness"], **sections)


def test_only_changed_passages_and_a_check_are_paid_for(project, server, models):
    for n in range(COUNT):
        project.file(f"docs/{n}.md", f"The code{n} is value{n}.")
    dataset = [{k: v for k, v in row.items() if k != "contexts"} for row in rows()]
    prices = {f"openai/{name}": {"input": 1000, "output": 0} for name in ("stand-in", "judge")}
    write(project, server, dataset, retriever={"path": "docs", "top_k": 1}, prices=prices)
    first = project.run()
    project.file("docs/3.md", "The code3 is value3, as before.")
    # This moves every keyword score, and no passage.
    project.file("docs/new.md", "Something else is entirely different.")
    models.generated()

    forecast = project.cli("run", project.suite, "--changed", "--dry-run", "--json")
    second = project.cli("run", project.suite, "--changed", "--direct", "--json")

    assert (forecast["carried"], forecast["stages"]["generate"]["calls"], forecast["calls"]["planned"]) == (
        19,
        21,
        21,
    )
    assert (second["verdict"], second["carried"], len(server.requests)) == ("pass", 19, 42)
    assert second["calls"] == {"made": 21, "reused": 19}
    assert second["carrying"] == {
        "items": 19,
        "from": first["run_id"],
        "since": first["started_at"],
        "checked": 20,
        "calls_saved": 38,
        "cost_saved": pytest.approx(3.8),
    }
    assert second["system"]["cost_per_item"] == pytest.approx(0.1)
    assert "saved about 38 calls" in " ".join(second["explanation"])
    made = project.sql(f"select item_id, made_in from answers where run_id = '{second['run_id']}'")
    made_in = {row["item_id"]: row["made_in"] for row in made}
    assert (made_in["q3"], list(made_in.values()).count(first["run_id"])) == (second["run_id"], 19)
    models.generated()
    assert (project.run()["carried"], models.generated()) == (0, COUNT)


def test_a_sync_carries_and_a_trial_is_never_carried_from(project, server, models):
    from ragtide.flows.evaluate import run_suite

    first = write(project, server).run()
    project.run(trial=True)
    synced = run_suite(RunRequest(load_suite(project.suite), project.suite, Trigger("sync", "a" * 12)))
    assert (synced["carried"], synced["carrying"]["from"]) == (20, first["run_id"])
    assert (
        run_suite(RunRequest(load_suite(project.suite), trigger=Trigger("schedule", "b" * 12)))["carried"]
        == 0
    )


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": "Be brief. ${contexts} ${question}"},
        {"model": "openai/another"},
        {"temperature": 0.9},
        {"extra_body": {"tenant": "${env:TENANT}"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_nothing_is_carried_from_another_generator(project, server, models, monkeypatch, change):
    monkeypatch.setenv("TENANT", "one")
    write(project, server, generator=change if "extra_body" in change else {}).run()
    monkeypatch.setenv("TENANT", "two")
    models.generated()
    assert write(project, server, generator=change).run(changed=True)["carried"] == 0
    assert models.generated() == COUNT


def test_a_changed_question_turn_or_passage_and_a_failed_answer_are_asked_again(project, server, models):
    dataset = rows(60)
    for row in dataset[:4]:
        row["conversation_id"] = "talk" if row["id"] in ("q0", "q1") else "other talk"
    dataset[6]["contexts"] = [{"text": "value6", "source": "a"}, {"text": "more", "source": "b"}]
    dataset[7]["contexts"] = [{"text": "value7", "source": "a"}]
    server.script = lambda request: (
        error(400) if not request.schema and "code5?" in request.text else models(request)
    )
    write(project, server, dataset).run()
    server.script = models
    dataset[0]["question"] = "Once more, what is code0?"
    dataset[3]["contexts"] = ["value3 and more"]
    dataset[4]["question"] = "And what is code4?"
    dataset[6]["contexts"].reverse()
    dataset[7]["contexts"][0]["source"] = "b"

    second = write(project, server, dataset).run(changed=True)

    old = project.sql(
        f"select item_id from answers where run_id = '{second['run_id']}' and made_in != run_id"
    )
    assert (second["carried"], second["carrying"]["checked"]) == (32, 20)
    assert not {row["item_id"] for row in old} & {f"q{n}" for n in range(8)}


@pytest.mark.parametrize("fault", ["wrong", "down"])
def test_a_generator_that_silently_got_worse_answers_everything(project, server, models, fault):
    write(project, server).run()
    models.wrong = set(range(0, COUNT, 2))
    if fault == "down":
        server.script = lambda request: error(400, request.text) if "wrong" in models(request) else None

    second = project.run(changed=True)

    assert (second["verdict"], second["carried"]) == ("fail", 0)
    assert "got worse" in second["carrying"]["why_not"]


def test_an_answer_keeps_its_age_and_is_not_carried_past_the_limit(project, server, models, monkeypatch):
    first = write(project, server, rows(60)).run()
    second, third = project.run(changed=True), project.run(changed=True)
    assert (third["carrying"]["from"], third["carrying"]["since"]) == (second["run_id"], first["started_at"])
    monkeypatch.setattr("ragtide.run.carrying.OLDEST", timedelta(0))
    assert project.run(changed=True)["carried"] == 0


@pytest.mark.parametrize(
    ("parameters", "versions", "carried"),
    [
        ("contexts", ("1", "1"), 20),
        ("contexts", ("1", "2"), 0),
        ("contexts", None, 0),
        ("history", ("1", "1"), 0),
    ],
)
def test_an_own_generator_needs_an_equal_version_and_the_passages(
    project, monkeypatch, parameters, versions, carried
):
    project.file("app.py", f"def answer(question, {parameters}):\n    return 'value1'\n")
    generator = {"model": "python", "function": "app:answer"} | (
        {"version": "${env:SHA}"} if versions else {}
    )
    project.write(rows(), ["token_f1"], generator=generator)
    for version in versions or "11":
        monkeypatch.setenv("SHA", version)
        last = project.run(changed=True)
    assert last["carried"] == carried


def test_a_stopped_run_checks_the_same_conversations_and_pays_once(project, server, models):
    write(project, server).run()
    models.generated()
    server.script = lambda request: error(401) if request.schema else models(request)
    project.cli("run", project.suite, "--changed", "--direct", status=3)
    server.script = models
    assert project.run(changed=True)["carried"] == 20
    assert models.generated() == 20


def test_an_item_that_must_pass_is_never_carried(project, server, models):
    write(project, server, [row | {"must_pass": n < 10} for n, row in enumerate(rows())]).run()
    models.wrong = {0}
    second = project.run(changed=True)
    carried = {row["item_id"] for row in project.sql("select item_id from answers where made_in != run_id")}
    assert (second["verdict"], len(carried)) == ("fail", 10)
    assert not carried & {f"q{n}" for n in range(10)}


def test_under_a_new_judge_carrying_saves_no_verdict_and_the_rescoring_claims_none(project, server, models):
    write(project, server).run()
    models.generated()
    second = write(project, server, judge=server.section(model="openai/new")).run(changed=True)
    assert (second["carried"], second["carrying"]["calls_saved"]) == (20, 20)
    assert second["calls"]["made"] == len(server.requests) - 20 == 60
    rescored = project.cli("show", second["comparisons"][0]["old"], "--json")
    assert (rescored["carried"], rescored["carrying"]) == (0, None)


def test_a_generator_that_was_silently_mended_answers_everything(project, server, models):
    write(project, server).run()
    models.wrong = set(range(COUNT))
    project.run()
    models.wrong = set()
    mended = project.run(changed=True)
    assert (mended["verdict"], mended["carried"]) == ("pass", 0)
