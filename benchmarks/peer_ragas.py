"""ragas's nearest five metrics, through its async API on its fastest HTTP client. Takes DATASET URL."""

import asyncio
import inspect
import json
import math
import sys
from pathlib import Path

import openai
from ragas.llms import llm_factory
from ragas.metrics import collections
from workload import CONCURRENCY

METRICS = {
    collections.Faithfulness: None,
    collections.FactualCorrectness: None,
    collections.ContextRelevance: None,
    collections.ContextRecall: None,
    collections.DomainSpecificRubrics: ["user_input", "response", "retrieved_contexts"],
}
COLUMNS = {
    "user_input": "question",
    "response": "answer",
    "reference": "reference",
    "retrieved_contexts": "contexts",
}


async def main(dataset: str, url: str) -> None:
    client = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAioHttpClient())
    llm = llm_factory("stand-in", client=client)
    metrics = [
        (kind(llm=llm), names or list(inspect.signature(kind.ascore).parameters)[1:])
        for kind, names in METRICS.items()
    ]
    rows = map(json.loads, Path(dataset).read_text().splitlines())
    jobs = (
        (metric, {name: row[COLUMNS[name]] for name in names}) for row in rows for metric, names in metrics
    )

    async def worker() -> None:
        for metric, inputs in jobs:
            if math.isnan((await metric.ascore(**inputs)).value):
                raise RuntimeError(f"ragas lost a score of {metric.name}.")

    async with client:
        await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
