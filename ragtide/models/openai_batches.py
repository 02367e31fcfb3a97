"""The batch API of OpenAI, which DashScope has too: files of requests in, files of results out."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ragtide.calls.batch_journal import Batch
from ragtide.calls.http import Response
from ragtide.calls.retries import Pool
from ragtide.errors import BadInput, CallFailed, Stopped, Transient
from ragtide.models.openai import read_reply
from ragtide.models.openai_server import OpenAIServer
from ragtide.models.whole import with_known_reason
from ragtide.records import Reply, digest
from ragtide.suite.literals import hidden
from ragtide.suite.settings import JudgeSettings

MOST_LINES, MOST_BYTES, MOST_LINE_BYTES = 50_000, 200_000_000, 6_000_000
"""Each is the lower of OpenAI's and DashScope's limits on a file."""
_ENDPOINT = "/v1/chat/completions"
_CONNECTION = {"model", "base_url", "api_key_env", "headers"}

Outcome = Reply | CallFailed | Stopped


class Status(BaseModel):
    id: str
    status: str
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: Any = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "expired", "cancelled")

    @property
    def result_files(self) -> list[str]:
        return [file_id for file_id in (self.error_file_id, self.output_file_id) if file_id]


def batch_line(key: str, body: Mapping[str, Any]) -> bytes:
    line = {"custom_id": key, "method": "POST", "url": _ENDPOINT, "body": body}
    return json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n"


class BatchServer(OpenAIServer):
    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__("judge", settings)
        self._connection = _connection(settings)
        self.least_poll_seconds = 60 if (self.url.host or "").endswith(".aliyuncs.com") else 0
        """DashScope asks to be polled at most once a minute."""

    def new_batch(self, lines: int, notice: str | None) -> Batch:
        return Batch(connection=self._connection, server=digest(str(self.url)), lines=lines, notice=notice)

    async def upload(self, batch: Batch, path: Path) -> str:
        with path.open("rb") as file:
            import aiohttp  # Slow to import.

            form = aiohttp.FormData({"purpose": "batch"})
            form.add_field("file", file, filename=f"{batch.key}.jsonl", content_type="application/jsonl")
            response = await self.request("POST", "files", form, is_file=True)
        if response.status in (404, 405):
            raise Stopped(f"{self.name} has no batch API (HTTP {response.status}). Remove batch = true.")
        return self._id(response)

    async def create(self, batch: Batch) -> str:
        body = {"input_file_id": batch.file_id, "endpoint": _ENDPOINT, "completion_window": "24h"}
        return self._id(await self.request("POST", "batches", body | {"metadata": {"ragtide": batch.key}}))

    async def find(self, batch: Batch) -> str | None:
        """Return the id of a batch whose creation got no reply, or None if it was not created."""
        async for listed in self._listed("batches"):
            key = (listed.get("metadata") or {}).get("ragtide")
            if key == batch.key or listed.get("input_file_id") == batch.file_id:
                return str(listed["id"])
        return None

    async def status(self, batch: Batch) -> Status | None:
        """Return the batch's status, or None if the server does not know it."""
        response = await self.request("GET", f"batches/{batch.id}")
        try:
            return None if response.status == 404 else Status.model_validate(self.result(response))
        except ValidationError:
            raise Transient(f"the server sent no status: {self.quoted(response.text)}") from None

    async def cancel(self, batch: Batch) -> None:
        self.result(await self.request("POST", f"batches/{batch.id}/cancel"))

    async def outcomes(self, status: Status) -> dict[str, Outcome]:
        """Return what came of each request, by its key. A line that cannot be read is left out."""
        found: dict[str, Outcome] = {}
        for file_id in status.result_files:
            response = await self._retried("GET", f"files/{file_id}/content")
            # `splitlines` would also split at the separators that a JSON string may hold.
            for line in response.text.split("\n") if response else ():
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    row = json.loads(line)
                    found[str(row["custom_id"])] = self._outcome(row)
        return found

    async def delete_files(self, batch: Batch, status: Status | None) -> None:
        uploaded = [batch.file_id] if batch.file_id else []
        if not uploaded:
            name = f"{batch.key}.jsonl"
            uploaded = [file["id"] async for file in self._listed("files") if file.get("filename") == name]
        for file_id in (*uploaded, *(status.result_files if status else ())):
            await self._retried("DELETE", f"files/{file_id}")

    def _outcome(self, row: dict[str, Any]) -> Outcome:
        if not (response := row.get("response")):
            return Transient(f"the batch did not run it: {self.quoted(json.dumps(row.get('error')))}")
        body = json.dumps(response.get("body") or {"error": row.get("error")}, ensure_ascii=False)
        try:
            return with_known_reason(read_reply(self.result(Response(response["status_code"], {}, body))))
        except (CallFailed, Stopped) as error:
            return error

    def _id(self, response: Response) -> str:
        if not isinstance(found := self.result(response).get("id"), str):
            raise Transient(f"the server sent no id: {self.quoted(response.text)}")
        return found

    async def _listed(self, path: str) -> AsyncIterator[dict[str, Any]]:
        query = {"limit": "100"}
        while response := await self._retried("GET", path, query):
            page = self.result(response)
            for entry in page.get("data") or ():
                yield entry
            if not (page.get("has_more") and page.get("data")):
                return
            query["after"] = page["data"][-1]["id"]

    async def _retried(self, method: str, path: str, query: Mapping[str, str] = {}) -> Response | None:
        """Make a request that is safe to repeat. Return None if what it names is gone."""

        async def once() -> Response | None:
            response = await self.request(method, path, query=query, is_file=path.endswith("/content"))
            if response.status not in (200, 204, 404):
                raise self.failure(response)
            return None if response.status == 404 else response

        return await Pool(self.name, 1).call(once)


def server_of(batch: Batch, judges: Sequence[JudgeSettings]) -> BatchServer:
    """Return the batch's server, though the suite's judges may have changed since it was submitted."""
    same = [judge for judge in judges if _connection(judge) == batch.connection]
    # The journal holds no literal header, so only a judge of the suite can supply one.
    is_whole = "[hash " not in json.dumps(batch.connection)
    journalled = [JudgeSettings.model_validate(batch.connection)] if is_whole else []
    for settings in (*same, *journalled, *(judge for judge in judges if judge.vendor == "openai")):
        with suppress(BadInput):
            if digest(str((server := BatchServer(settings)).url)) == batch.server:
                return server
    raise Stopped(
        f"The batch {batch.id or batch.key} cannot be reached. Restore the address and the key that "
        f"{batch.connection['model']} had when it was submitted."
    )


def _connection(settings: JudgeSettings) -> dict[str, Any]:
    return hidden(settings.model_dump(mode="json", include=_CONNECTION))
