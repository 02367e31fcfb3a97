"""The floor: five calls an item, with no checks, retries, statistics or storage. Takes DATASET URL."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
from workload import CONCURRENCY

READS = (
    ["contexts", "answer"],
    ["reference", "answer"],
    ["contexts"],
    ["contexts", "reference"],
    ["contexts", "answer"],
)
SCHEMA = {"type": "object", "properties": {"reason": {"type": "string"}, "label": {"enum": ["yes", "no"]}}}


async def main(dataset: str, url: str) -> None:
    rows = map(json.loads, Path(dataset).read_text().splitlines())
    prompts = ("\n".join(str(row[name]) for name in ["question", *names]) for row in rows for names in READS)

    async def worker() -> None:
        for prompt in prompts:
            body = {
                "messages": [{"role": "user", "content": prompt}],
                "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
            }
            async with session.post(f"{url}/chat/completions", json=body) as response:
                json.loads((await response.json())["choices"][0]["message"]["content"])

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
