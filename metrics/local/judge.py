"""The embedded judge: eight metrics, with no key and no server."""

import asyncio
import json
import threading
from dataclasses import asdict, replace
from importlib.resources import files

from ragtide.calls.server import Server
from ragtide.calls.session import CallRequest
from ragtide.errors import BadInput
from ragtide.files import read_bytes
from ragtide.metrics.base import JudgedMetric
from ragtide.metrics.local import methods
from ragtide.metrics.local.evidence import Evidence
from ragtide.metrics.local.fitted import read_weights
from ragtide.metrics.local.reasons import reason
from ragtide.metrics.registry import JUDGES
from ragtide.models.onnx import entailment, reranker
from ragtide.models.onnx.embedder import LocalEmbedder
from ragtide.models.onnx.weights import ENGLISH_ENTAILMENT, ENTAILMENT, RANKING, fetch
from ragtide.records import Case, Judgment, Reply, digest
from ragtide.suite.settings import JudgeSettings

SHIPPED = files(__package__) / "weights.json"
# Raise this with any change of code that can move a value, since judgments are reused under one identity.
_REVISION = 8
_MODELS = (ENTAILMENT, ENGLISH_ENTAILMENT, RANKING)
_ONE_AT_A_TIME = threading.Lock()
_OF_ANY = {
    "context_relevance": methods.context_relevance,
    "context_coverage": methods.context_coverage,
    "refusal": methods.refusal,
}
_OF_REPLIES = {"correctness": methods.correctness, "completeness": methods.completeness}
_OF_STATEMENTS = {
    "faithfulness": methods.faithfulness,
    "citation_coverage": methods.citation_coverage,
    "citation_precision": methods.citation_precision,
}


class LocalJudge:
    """A judge that uses entailment, reranking, word overlap and sentence vectors."""

    follows_prompts = False
    max_concurrency = 1
    """onnxruntime already spreads one call over every core."""
    server = Server("The local judge")

    def __init__(self, section: str = "judge", settings: JudgeSettings | None = None) -> None:
        self.settings = settings or JudgeSettings(model="local")
        path = self.settings.weights
        try:
            self._weights = read_weights(read_bytes(path) if path else SHIPPED.read_bytes())
        except (ValueError, KeyError, TypeError, IndexError, AttributeError):
            raise BadInput(
                f"{section}.weights: {path} holds no weights. Write it with fit_judge.py."
            ) from None
        models = [*(model.checksums for model in _MODELS), LocalEmbedder.identity]
        self.identity = f"local-{digest(models, self._weights.hash, _REVISION)[:8]}"

    def can_judge(self, metric: str) -> bool:
        return metric in _OF_ANY | _OF_REPLIES | _OF_STATEMENTS

    def prepare(self, load: bool = True) -> None:
        LocalEmbedder().prepare(load)
        fetch(*_MODELS)
        if load:
            entailment.model()
            entailment.model(english=True)
            reranker.model()

    def request(self, metric: JudgedMetric, case: Case) -> CallRequest[Judgment]:
        inputs = metric.judge_inputs(case)

        def judge() -> Reply:
            # A Dask worker may have two jobs.
            with _ONE_AT_A_TIME:
                return Reply(json.dumps(asdict(self(metric.name, inputs)), ensure_ascii=False))

        # No judge reads the tags, and stored judgments are keyed without them.
        key = digest(str(metric.signature), {k: value for k, value in asdict(inputs).items() if k != "tags"})
        return CallRequest(key, lambda: asyncio.to_thread(judge), _read)

    def __call__(self, metric: str, case: Case) -> Judgment:
        weights = self._weights
        if metric in _OF_ANY:
            return _OF_ANY[metric](case, weights)
        if methods.only_declines(case, methods.reading(case, weights, Evidence.of(case.passages)), weights):
            return Judgment(None, reason(case, "declined"), declined=True)
        if metric in _OF_STATEMENTS:
            return _OF_STATEMENTS[metric](case, weights)
        if not case.answerable:
            return Judgment(0.0, reason(case, "unanswerable"))
        return _OF_REPLIES[metric](case, weights)


def _read(reply: Reply) -> Judgment:
    judgment = Judgment(**json.loads(reply.text))
    return replace(judgment, parts=tuple(judgment.parts))


JUDGES.add("local", LocalJudge)
