import json

import pytest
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
