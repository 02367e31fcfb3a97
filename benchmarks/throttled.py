"""Prints, as Markdown, how busy ragtide keeps a judge that refuses calls over its limit with a 429."""

import asyncio
import socket
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from aiohttp import web
from measure import Bench
from stand_in import complete, take_counts
from workload import items, write

TARGET = 0.8


@dataclass
class Judge:
    """It admits `limit` calls at once or, with `per_second`, that many in any second."""

    limit: int
    seconds: float
    """How long a call takes."""
    per_second: bool = False
    headers: dict[str, str] | None = None
    admitted: list[float] = field(default_factory=list)

    async def reply(self, request: web.Request) -> web.Response:
        window = 1 if self.per_second else self.seconds
        if len(self.admitted) >= self.limit and monotonic() - self.admitted[-self.limit] < window:
            return web.json_response({"error": {"message": "Slow down."}}, status=429, headers=self.headers)
        self.admitted.append(monotonic())
        return await complete(request)

    def share_used(self) -> float:
        span = self.admitted[-1] - self.admitted[0]
        if self.per_second:
            return len(self.admitted) / span / self.limit
        return len(self.admitted) / (span + self.seconds) / (self.limit / self.seconds)


async def evaluate_against(judge: Judge, count: int) -> None:
    app = web.Application()
    app.add_routes(
        [web.post("/{milliseconds}/chat/completions", judge.reply), web.get("/counts", take_counts)]
    )
    listener, runner = socket.create_server(("127.0.0.1", 0), backlog=1024), web.AppRunner(app)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    with tempfile.TemporaryDirectory(prefix="ragtide-bench-") as folder:
        on = Bench(Path(folder), f"http://127.0.0.1:{listener.getsockname()[1]}")
        dataset = write(on.folder / "items.jsonl", items(count))
        await asyncio.to_thread(
            on.ragtide, dataset, ["correctness"], "--direct", delay=round(1000 * judge.seconds)
        )
    await runner.cleanup()


if __name__ == "__main__":
    print("| The judge admits | Share used | Target | Met |\n|---|---|---|---|")
    for name, judge, count in (
        ("16 calls at once", Judge(16, 0.5), 256),
        ("30 calls a second", Judge(30, 0.2, per_second=True), 300),
        ("The same, with Retry-After", Judge(30, 0.2, per_second=True, headers={"Retry-After": "1"}), 300),
    ):
        asyncio.run(evaluate_against(judge, count))
        share = judge.share_used()
        print(
            f"| {name} | {share:.0%} | {TARGET:.0%} | {'yes' if share >= TARGET else '**no**'} |", flush=True
        )
