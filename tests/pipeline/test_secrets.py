import json
from datetime import UTC, datetime

import pytest
from aiohttp import web
from support.fake_bedrock import refusal
from support.samples import answered
from support.stand_in import error

from ragtide.history.library import Entry, change_library, read_library
from ragtide.history.store import Store

RUN = ("run", "ragtide.toml", "--direct")
TONE = {"type": "llm_label", "prompt": "${output}", "pass_labels": ["Good"], "fail_labels": ["Bad"]}


def test_the_default_key_goes_only_where_it_is_meant_to(project, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    server.script = lambda request: None if "Authorization" in request.headers else error(401)
    dimensions = {"tone": TONE | {"judge": server.section()}}
    project.write(answered(1), ["correctness"], judge=server.section(), dimensions=dimensions)
    assert 'in [judge]:\napi_key_env = "OPENAI_API_KEY"' in project.cli(*RUN, status=3)
    named = ("--set", "judge.api_key_env=OPENAI_API_KEY")
    assert "in [dimensions.tone.judge]:" in project.cli(*RUN, "--metric", "tone", *named, status=3)
    assert "sk-for-openai" not in str([request.headers for request in server.requests])
    project.cli(*RUN, *named)
    project.cli(*RUN, "--fresh", env={"OPENAI_BASE_URL": f"{server.url}/"})
    assert [r.headers["Authorization"] for r in server.requests[-2:]] == ["Bearer sk-for-openai"] * 2


@pytest.mark.parametrize("form", ["hush-{}", "${{env:{}}}"])
def test_no_value_of_a_request_is_stored_or_shown_whatever_its_name(project, server, monkeypatch, form):
    def script(request):
        if "Question 0" in request.content.decode() or "Question 1" in request.text:
            return error(400, f"{request.url} {request.headers} {request.content}".replace("anything", ""))
        return None if request.messages else web.json_response({"answer": "Fine."})

    names = ["HEADER", "QUERY", "BODY", "EXTRA", "JUDGE_QUERY"]
    for name in names:
        monkeypatch.setenv(name, f"hush-{name}")
    header, query, body, extra, judge_query = map(form.format, names)
    system = {"model": "http", "url": f"{server.url}?code={query}", "headers": {"x-fn": f"Token {header}"}}
    judge = {"base_url": f"{server.url}?sig={judge_query}", "extra_body": {"anything": [{"deep": extra}]}}
    server.script = script
    project.write(
        answered(3),
        ["correctness"],
        generator=system | {"body": {"q": "${question}", "who": body}},
        judge=server.section(**judge),
    )
    shown = [project.cli(*RUN, "--dry-run", "--json"), project.cli(*RUN, "--json", status=3), project.stderr]
    sent = str([(request.url, request.headers, request.content) for request in server.requests])
    assert all(f"hush-{name}" in sent for name in names)
    assert not project.holding("hush") and "hush" not in json.dumps(shown)
    changed = project.run({"judge.extra_body.anything": "hush-other"})["settings"]["judge"]
    assert changed["extra_body"] != shown[1]["settings"]["judge"]["extra_body"]
    assert changed["base_url"] == shown[1]["settings"]["judge"]["base_url"]


def test_bedrock_gets_the_variables_of_extra_body_and_its_echo_is_scrubbed(project, bedrock, monkeypatch):
    monkeypatch.setenv("EXTRA", "hush-extra")
    bedrock.script = lambda _, parameters: refusal(
        "ValidationException", 400, str(parameters["additionalModelRequestFields"])
    )
    judge = {"model": "bedrock/m", "extra_body": {"k": "${env:EXTRA}"}}
    project.write(answered(1), ["correctness"], judge=judge)
    assert "hush" not in project.cli("run", "ragtide.toml", "--direct", status=3)
    assert bedrock.calls("Converse")[0]["additionalModelRequestFields"] == {"k": "hush-extra"}
    assert not project.holding("hush")


def test_the_library_takes_no_literal_text_and_hides_what_an_earlier_version_stored(project):
    judge = {"model": "openai/m", "extra_body": {"k": "hush-old"}}
    project.file(
        "tone.toml", 'type = "llm_score"\njudge = { model = "openai/m", extra_body = { k = "hush-new" } }'
    )
    assert "${env:VARIABLE}" in project.cli("dimensions", "add", "tone.toml", status=2)
    old, store = Entry(TONE | {"judge": judge}, 1, *[datetime.now(UTC)] * 2), Store(project.store)
    change_library(store, lambda entries: entries.update(tone=old))
    shown = project.cli("dimensions", "show", "tone", "--json")["judge"]
    assert "hush" not in str(shown)
    again = f'judge={{ model = "openai/n", extra_body = {{ k = "{shown["extra_body"]["k"]}" }} }}'
    project.cli("dimensions", "edit", "tone", "--set", again)
    assert read_library(store)["tone"].definition["judge"] == judge | {"model": "openai/n"}


def test_a_part_of_a_variable_that_a_server_echoes_is_scrubbed_too(project, server):
    server.script = lambda r: error(400, f"{dict(r.url.query)} {r.headers['Authorization'].split()[1]}")
    system = {"model": "http", "url": "${env:URL}", "headers": {"Authorization": "${env:AUTH}"}}
    project.write(answered(1), ["fuzzy"], generator=system | {"body": {"q": "${question}"}})
    project.cli(*RUN, status=3, env={"URL": f"{server.url}?code=hush+a/b==", "AUTH": "Bearer hush-token"})
    assert project.holding("[key]") and not project.holding("hush")
