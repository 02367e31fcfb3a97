import json

import pytest
from moto.s3.responses import S3Response
from support.samples import answered

import ragtide
from ragtide.errors import BadInput
from ragtide.files import write_bytes
from ragtide.history.storage import S3Storage
from ragtide.history.store import Store
from ragtide.suite import library


def test_the_dataset_the_documents_and_the_store_can_all_be_on_s3(project, bucket):
    write_bytes(bucket / "kb/退貨 [a].md", "退貨期限是七天。".encode())
    write_bytes(bucket / "kb/sub/b.txt", b"Other text.")
    write_bytes(
        bucket / "kb/q.jsonl", json.dumps({"question": "退貨期限？", "gold_ids": ["退貨 [a].md"]}).encode()
    )
    places = {
        "dataset": str(bucket / "kb/q.jsonl"),
        "retriever.path": str(bucket / "kb"),
        "store": str(bucket / "evals"),
    }
    first = project.write([], ["mrr"]).run(places)
    write_bytes(bucket / "kb/sub/b.txt", b"Edited text.")
    assert first["kb_version"] != project.run(places)["kb_version"]
    found = project.cli(
        "sql",
        "select mean from trends",
        "--json",
        "--store",
        places["store"],
        env={"XDG_CACHE_HOME": str(project.folder / "elsewhere")},
    )
    assert found == [{"mean": 1}] * 2
    assert not project.store.exists()


def test_a_file_is_created_only_once(bucket):
    library.add(Store(bucket), "", {"same": {"type": "string_match"}})
    storage = S3Storage(bucket / "v1")
    assert not storage.create(storage.names("dimensions")[0], ragtide.history.schemas.LIBRARY.empty_table())
    assert list(library.read_library(Store(bucket))) == ["same"]


@pytest.mark.parametrize("key", ["dataset", "store"])
def test_a_missing_bucket_is_found_before_any_call(project, server, bucket, key):
    with pytest.raises(BadInput, match=r"s3://absent/x\.jsonl.*No such bucket"):
        project.write(answered(1), ["correctness"], judge=server.section()).run({key: "s3://absent/x.jsonl"})
    assert not server.requests


@pytest.fixture
def on_conditional_write(monkeypatch):
    """Takes a function of moto's request, which gives a status and a code to refuse it with, or None."""
    usual = S3Response.put_object

    def install(script):
        def put_object(request):
            if refusal := "If-None-Match" in request.headers and script(request):
                return refusal[0], {}, f"<Error><Code>{refusal[1]}</Code><Message>No.</Message></Error>"
            return usual(request)

        monkeypatch.setattr(S3Response, "put_object", put_object)

    return install


def run_on(project, server, bucket, status=0):
    project.write(answered(1), ["correctness"], judge=server.section())
    return project.cli("run", project.suite, "--direct", "--store", bucket, status=status)


def test_a_conflict_at_the_commit_is_retried(project, server, bucket, on_conditional_write):
    conflicts = [(409, "ConditionalRequestConflict")] * 2
    on_conditional_write(lambda request: "/runs/" in request.path and conflicts and conflicts.pop())
    run_on(project, server, bucket)
    assert (len(project.cli("runs", "--json", "--store", bucket)), conflicts) == (1, [])


def test_a_412_need_not_name_its_condition(bucket, on_conditional_write):
    write_bytes(bucket / "v1/dimensions/00000001.parquet", b"theirs")
    on_conditional_write(lambda _: (412, "PreconditionFailed"))
    table = ragtide.history.schemas.LIBRARY.empty_table()
    assert not S3Storage(bucket / "v1").create("dimensions/00000001.parquet", table)


def ignore_the_condition(request):
    request.headers = {name: value for name, value in request.headers.items() if name != "If-None-Match"}


@pytest.mark.parametrize(
    ("script", "how"), [(ignore_the_condition, "ignores"), (lambda _: (501, "NotImplemented"), "refuses")]
)
def test_a_server_without_conditional_writes_is_refused_before_any_call(
    project, server, bucket, on_conditional_write, script, how
):
    on_conditional_write(script)
    assert f"the server {how} conditional writes" in run_on(project, server, bucket, status=2)
    assert not server.requests
