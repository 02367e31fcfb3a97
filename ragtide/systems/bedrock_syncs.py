"""A Bedrock knowledge base's state, from its ingestion jobs. AWS sends no event for them."""

from typing import Any

from ragtide.calls.aws import AwsClient
from ragtide.errors import CallFailed
from ragtide.records import KbState, digest
from ragtide.suite.systems import BedrockRetriever

_UNDER_WAY = ("STARTING", "IN_PROGRESS", "STOPPING")
_CHANGES = (
    "numberOfNewDocumentsIndexed",
    "numberOfModifiedDocumentsIndexed",
    "numberOfDocumentsDeleted",
    "numberOfMetadataDocumentsModified",
)


async def read_state(settings: BedrockRetriever) -> KbState:
    base = settings.knowledge_base_id
    async with AwsClient("retriever", settings, "bedrock-agent", settings.knowledge_base) as client:
        jobs = []
        for source in await _pages(client, "list_data_sources", "dataSourceSummaries", knowledgeBaseId=base):
            where = {"knowledgeBaseId": base, "dataSourceId": source["dataSourceId"]}
            jobs += await _pages(client, "list_ingestion_jobs", "ingestionJobSummaries", **where)
    landed = [job for job in jobs if job["status"] not in _UNDER_WAY and _changed_something(job)]
    landed.sort(key=lambda job: job["updatedAt"])
    latest = {job["dataSourceId"]: job["ingestionJobId"] for job in landed}
    version = f"{landed[-1]['ingestionJobId']}-{digest(latest)[:6]}" if landed else "never-synced"
    busy = any(job["status"] in _UNDER_WAY for job in jobs)
    return KbState(version, busy, landed[-1]["updatedAt"].timestamp() if landed else 0)


def _changed_something(job: dict[str, Any]) -> bool:
    """Return whether a job that has ended, even by failing, changed what is retrieved.

    A complete job that reports no counts is taken to have done so.
    """
    counts = [count for key, count in job.get("statistics", {}).items() if key in _CHANGES]
    return any(counts) if counts else job["status"] == "COMPLETE"


async def _pages(client: AwsClient, operation: str, key: str, **parameters: str) -> list[dict[str, Any]]:
    found, token = [], None
    while True:
        reply = await client.call(operation, **parameters, maxResults=1000, nextToken=token)
        if key not in reply:
            raise CallFailed(f"the reply holds no {key}.")
        found += reply[key]
        if not (token := reply.get("nextToken")):
            return found
