"""A Bedrock knowledge base: Retrieve, and RetrieveAndGenerate."""

import re
from typing import Any

from botocore.session import get_session
from botocore.validate import ParamValidator

from ragtide.calls.aws import AwsClient, drop_empty
from ragtide.errors import BadInput, Rejected, SessionLost, Stopped, Transient
from ragtide.passages import bedrock_citations, bedrock_context
from ragtide.records import Context, SystemInput, SystemOutput
from ragtide.suite.literals import texts_in, with_environment
from ragtide.suite.settings import Generator
from ragtide.suite.systems import GENERATORS, RETRIEVERS, BedrockRetriever, SystemKind

_QUERY_LIMIT = 1000
_MOST_PAGES = 100


def _search(settings: BedrockRetriever, managed: bool) -> dict[str, Any]:
    search: dict[str, Any] = {"numberOfResults": settings.top_k, "filter": settings.filter}
    if rerank := settings.rerank:
        extra_body = with_environment("retriever.rerank", rerank.extra_body)
        model = drop_empty({"modelArn": rerank.model, "additionalModelRequestFields": extra_body})
        reranker = {"numberOfRerankedResults": rerank.top_k, "metadataConfiguration": rerank.metadata}
        search["rerankingConfiguration"] = {
            "type": "BEDROCK_RERANKING_MODEL",
            "bedrockRerankingConfiguration": drop_empty({"modelConfiguration": model, **reranker}),
        }
    if not managed:
        search["overrideSearchType"] = settings.search and settings.search.upper()
        search["implicitFilterConfiguration"] = settings.implicit_filter
        return {"vectorSearchConfiguration": drop_empty(search)}
    if settings.search or settings.implicit_filter:
        raise Stopped(
            "retriever: a managed knowledge base takes neither search nor implicit_filter. Remove it."
        )
    return {"managedSearchConfiguration": drop_empty(search | {"rerankingModelType": rerank and "CUSTOM"})}


class Retrieve:
    def __init__(self, settings: BedrockRetriever) -> None:
        self.server = AwsClient("retriever", settings, "bedrock-agent-runtime", settings.knowledge_base)
        self._settings, self._managed = settings, settings.managed
        shape = (
            get_session()
            .get_service_model("bedrock-agent-runtime")
            .shape_for("KnowledgeBaseRetrievalConfiguration")
        )
        if (report := ParamValidator().validate(_search(settings, managed=False), shape)).has_errors():
            raise BadInput(f"retriever: Bedrock would refuse these settings. {report.generate_report()}")

    async def __call__(self, given: SystemInput) -> SystemOutput:
        # The quota allows 1,000 characters, so the oldest questions are dropped. The last is never cut.
        query = given.question
        for turn in given.history if len(query) > _QUERY_LIMIT else ():
            query = query.removeprefix(f"{turn.question}\n") if len(query) > _QUERY_LIMIT else query
        managed = self._managed
        try:
            return SystemOutput(contexts=await self._pages(query, managed))
        except Rejected as error:
            if managed or not re.search(r"managed|vectorSearchConfiguration\W+(is )?not", str(error), re.I):
                raise
            self._managed = True
            return await self(given)

    async def _pages(self, query: str, managed: bool) -> tuple[Context, ...]:
        settings, token = self._settings, None
        found: list[Context] = []
        for _ in range(_MOST_PAGES):
            reply = await self.server.call(
                "retrieve",
                knowledgeBaseId=settings.knowledge_base,
                retrievalQuery={"text": query},
                retrievalConfiguration=_search(settings, managed),
                nextToken=token,
            )
            if "retrievalResults" not in reply:
                raise Transient("the reply holds no retrievalResults.")
            found += map(bedrock_context, reply["retrievalResults"])
            if not (token := reply.get("nextToken")) or len(found) >= settings.depth:
                break
        return tuple(found[: settings.depth])


class RetrieveAndGenerate:
    """Bedrock returns only the chunks that it cites, so the output has citations and never contexts."""

    def __init__(self, retriever: BedrockRetriever, settings: Generator) -> None:
        chosen = {"timeout", *settings.model_fields_set & {"region", "profile", "rate", "max_concurrency"}}
        own = {name: getattr(settings, name) for name in chosen}
        extra_body = with_environment("generator", settings.extra_body)
        self.server = AwsClient(
            "generator",
            retriever.model_copy(update=own),
            "bedrock-agent-runtime",
            retriever.knowledge_base,
            texts_in(extra_body),
        )
        self._cites = not settings.prompt or "$output_format_instructions$" in settings.prompt
        guardrail = settings.guardrail
        inference = {
            "temperature": settings.temperature,
            "topP": settings.top_p,
            "maxTokens": settings.max_tokens,
            "stopSequences": settings.stop,
        }
        generation = {
            "promptTemplate": settings.prompt and {"textPromptTemplate": settings.prompt},
            "inferenceConfig": drop_empty({"textInferenceConfig": drop_empty(inference)}),
            "guardrailConfiguration": guardrail
            and {"guardrailId": guardrail.id, "guardrailVersion": guardrail.version},
            "additionalModelRequestFields": extra_body,
        }
        decomposition = {"queryTransformationConfiguration": {"type": "QUERY_DECOMPOSITION"}}
        configuration = {
            "knowledgeBaseId": retriever.knowledge_base_id,
            "modelArn": settings.model.removeprefix("bedrock/"),
            "retrievalConfiguration": _search(retriever, managed=False),
            "generationConfiguration": drop_empty(generation),
            "orchestrationConfiguration": decomposition if settings.query_decomposition else None,
        }
        self._configuration = {
            "type": "KNOWLEDGE_BASE",
            "knowledgeBaseConfiguration": drop_empty(configuration),
        }

    async def __call__(self, given: SystemInput) -> SystemOutput:
        try:
            reply = await self.server.call(
                "retrieve_and_generate",
                input={"text": given.question},
                retrieveAndGenerateConfiguration=self._configuration,
                sessionId=given.service_session,
            )
        except Rejected as error:
            if given.service_session and "session" in str(error).lower():
                raise SessionLost(str(error)) from None
            if "managed" in str(error).lower():
                raise Stopped(
                    f'generator: a managed knowledge base needs api = "converse". {error}'
                ) from None
            raise
        if "text" not in reply.get("output", {}):
            raise Transient("the reply holds no answer.")
        citations = tuple(bedrock_citations(reply.get("citations", []), given.contexts or ()))
        # The service does not say how it intervened, but a blocked answer cites nothing where others would.
        intervened = reply.get("guardrailAction") == "INTERVENED"
        finish = ("masked" if citations or not self._cites else "blocked") if intervened else None
        return SystemOutput(reply["output"]["text"], None, citations, reply.get("sessionId"), finish)


RETRIEVERS.add("bedrock", SystemKind(BedrockRetriever, lambda _, suite: Retrieve(suite.retriever)))
GENERATORS.add(
    "bedrock_retrieve_and_generate",
    SystemKind(Generator, lambda _, suite: RetrieveAndGenerate(suite.retriever, suite.generator)),
)
