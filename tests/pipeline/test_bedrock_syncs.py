"""Which of a knowledge base's ingestion jobs count as a sync."""

from types import SimpleNamespace

import pytest
from prefect.client.orchestration import SyncPrefectClient
from support.fake_prefect import events, prefect_api
from support.samples import answered

from ragtide.serving.watcher import Watcher
from ragtide.suite.loading import load_suite

ARN = "arn:aws:bedrock:eu-west-1:111122223333:knowledge-base/KB12345678"
IDS = {"knowledgeBaseId": "KB12345678", "dataSourceId": "SOURCE0001"}
NOTHING = {
    "numberOfDocumentsScanned": 9,
    "numberOfNewDocumentsIndexed": 0,
    "numberOfModifiedDocumentsIndexed": 0,
    "numberOfDocumentsDeleted": 0,
    "numberOfMetadataDocumentsModified": 0,
}


def job(day, status, statistics):
    when = f"2026-01-0{day}T00:00:00Z"
    summary = IDS | {
        "ingestionJobId": f"JOB000000{day}",
        "status": status,
        "startedAt": when,
        "updatedAt": when,
    }
    return summary | ({"statistics": statistics} if statistics else {})


@pytest.fixture
def jobs(project, bedrock):
    """The ingestion jobs of a suite's knowledge base, which the suite names by its ARN."""
    found = [job(1, "COMPLETE", NOTHING | {"numberOfNewDocumentsIndexed": 9})]
    source = IDS | {"name": "s", "status": "AVAILABLE", "updatedAt": "2026-01-01T00:00:00Z"}
    replies = {
        "ListDataSources": {"dataSourceSummaries": [source]},
        "ListIngestionJobs": {"ingestionJobSummaries": found},
    }
    bedrock.script = lambda name, _: replies.get(name)
    project.write(
        answered(1, answer=None, contexts=None),
        ["exact_match"],
        retriever={"kind": "bedrock", "knowledge_base": ARN, "rate": 1000},
        generator={"model": "bedrock/amazon.nova-pro-v1:0", "api": "retrieve_and_generate"},
        schedule={"on_sync": "kb"},
    )
    return found


def test_a_knowledge_base_may_be_named_by_its_arn(project, bedrock, jobs):
    summary = project.cli("run", project.suite, "--direct", "--json")
    assert (summary["kb_version"][:10], summary["metrics"]["exact_match"]["scored"]) == ("JOB0000001", 1)
    assert bedrock.calls("ListDataSources")[0]["knowledgeBaseId"] == "KB12345678"


@pytest.mark.parametrize(
    ("status", "statistics", "counts"),
    [
        ("COMPLETE", NOTHING, False),
        ("COMPLETE", NOTHING | {"numberOfMetadataDocumentsModified": 1}, True),
        ("STOPPED", NOTHING | {"numberOfMetadataDocumentsModified": 1}, True),
        ("FAILED", NOTHING | {"numberOfDocumentsDeleted": 1}, True),
        ("COMPLETE", None, True),
        ("FAILED", None, False),
    ],
)
def test_only_a_job_that_changed_something_is_announced(project, jobs, server, status, statistics, counts):
    first = project.cli("run", project.suite, "--direct", "--json")["kb_version"]
    jobs.append(job(2, status, statistics))
    server.script, looks = prefect_api, iter([False, True])
    after_one_look = SimpleNamespace(is_set=lambda: next(looks), wait=lambda _: None)
    with SyncPrefectClient(server.url) as client:
        Watcher(load_suite(project.suite), "kb", first).watch(client, after_one_look)
    assert [event["payload"]["version"][:10] for event in events(server)] == ["JOB0000002"] * counts
