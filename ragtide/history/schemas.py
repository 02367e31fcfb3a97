"""The stored tables. This schema is public, and only grows: a new column is nullable."""

import pyarrow as pa

_TEXT, _COUNT, _NUMBER, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TEXTS = pa.list_(_TEXT)
_TIME = pa.timestamp("us", "UTC")

_CITATION = pa.struct({"claim": _TEXT, "text": _TEXT, "rank": _COUNT, "source": _TEXT})


def _table(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({"run_id": _TEXT, **columns})


TABLES = {
    "runs": _table(
        suite=_TEXT,
        started_at=_TIME,
        finished_at=_TIME,
        trigger=_TEXT,
        kb_version=_TEXT,
        kb_state=_TEXT,
        kb_changed=_FLAG,
        trial=_FLAG,
        verdict=_TEXT,
        details=_TEXT,
        population=_COUNT,
        conversations=_COUNT,
        items=_COUNT,
        calls_made=_COUNT,
        calls_reused=_COUNT,
        settings=_TEXT,
        suite_file=_TEXT,
        cost=_NUMBER,
        dataset_hash=_TEXT,
        note=_TEXT,
        notices=_TEXTS,
        ragtide_version=_TEXT,
        files=_TEXTS,
        became_baseline=_FLAG,
        answers_since=_TIME,
    ),
    "items": _table(
        item_id=_TEXT,
        conversation_id=_TEXT,
        turn=_COUNT,
        question=_TEXT,
        reference=_TEXTS,
        gold_ids=_TEXTS,
        answerable=_FLAG,
        category=_TEXT,
        tags=pa.map_(_TEXT, _TEXT),
        stratum=_TEXT,
        slice=_TEXT,
        weight=_NUMBER,
        content_hash=_TEXT,
        must_pass=_FLAG,
    ),
    "retrievals": _table(item_id=_TEXT, query=_TEXT, status=_TEXT, error=_TEXT, latency=_NUMBER),
    "contexts": _table(item_id=_TEXT, rank=_COUNT, source=_TEXT, text=_TEXT, score=_NUMBER, gold_id=_TEXT),
    "answers": _table(
        item_id=_TEXT,
        text=_TEXT,
        citations=pa.list_(_CITATION),
        status=_TEXT,
        error=_TEXT,
        finish_reason=_TEXT,
        latency=_NUMBER,
        input_tokens=_COUNT,
        output_tokens=_COUNT,
        first_token=_NUMBER,
    ),
    "scores": _table(
        item_id=_TEXT,
        metric=_TEXT,
        value=_NUMBER,
        passed=_FLAG,
        status=_TEXT,
        label=_TEXT,
        reason=_TEXT,
        parts=pa.list_(_NUMBER),
        raw=_NUMBER,
        signature=_TEXT,
        subject=_TEXT,
    ),
    "estimates": _table(
        metric=_TEXT,
        slice=_TEXT,
        mean=_NUMBER,
        low=_NUMBER,
        high=_NUMBER,
        pass_rate=_NUMBER,
        scored=_COUNT,
        failed=_COUNT,
        not_applicable=_COUNT,
        pending=_COUNT,
        mean_if_failed_0=_NUMBER,
        mean_if_failed_1=_NUMBER,
        labels=pa.map_(_TEXT, _COUNT),
        threshold=_NUMBER,
        higher_is_better=_FLAG,
        signature=_TEXT,
    ),
    "comparisons": _table(
        baseline=_TEXT,
        role=_TEXT,
        metric=_TEXT,
        slice=_TEXT,
        measure=_TEXT,
        old_mean=_NUMBER,
        new_mean=_NUMBER,
        difference=_NUMBER,
        low=_NUMBER,
        high=_NUMBER,
        p=_NUMBER,
        adjusted_p=_NUMBER,
        pairs=_COUNT,
        detectable=_NUMBER,
        gated=_FLAG,
        repeatable=_FLAG,
        old_items=_COUNT,
        new_items=_COUNT,
    ),
    "diagnoses": _table(item_id=_TEXT, cause=_TEXT, holds_reference=_FLAG),
    "documents": _table(source=_TEXT, hash=_TEXT),
    "baselines": _table(suite=_TEXT, pinned_at=_TIME, automatic=_FLAG),
    "calibrations": _table(
        metric=_TEXT,
        signature=_TEXT,
        dataset=_TEXT,
        scored=_COUNT,
        balanced_accuracy=_NUMBER,
        low=_NUMBER,
        high=_NUMBER,
    ),
    "labels": _table(
        suite=_TEXT,
        item_id=_TEXT,
        metric=_TEXT,
        subject=_TEXT,
        rater=_TEXT,
        label=_TEXT,
        value=_NUMBER,
        passed=_FLAG,
        comment=_TEXT,
        drawn=_TEXT,
        labelled_at=_TIME,
        file=_TEXT,
    ),
    "stages": _table(
        stage=_TEXT,
        seconds=_NUMBER,
        calls=_COUNT,
        input_tokens=_COUNT,
        output_tokens=_COUNT,
        cost=_NUMBER,
        latency_p50=_NUMBER,
        latency_p95=_NUMBER,
        first_token_p50=_NUMBER,
    ),
    "calls": _table(
        key=_TEXT,
        item_id=_TEXT,
        metric=_TEXT,
        model=_TEXT,
        cost=_NUMBER,
        status=_TEXT,
        reply=_TEXT,
        notice=_TEXT,
        error=_TEXT,
        finish_reason=_TEXT,
        latency=_NUMBER,
        input_tokens=_COUNT,
        output_tokens=_COUNT,
        reused=_FLAG,
    ),
}

LIBRARY = pa.schema(
    {"name": _TEXT, "definition": _TEXT, "version": _COUNT, "created_at": _TIME, "updated_at": _TIME}
)

VIEWS = {
    "trends": """
        select run_id, suite, started_at, kb_version, metric, mean, low, high, signature
        from estimates join runs using (run_id) where slice = 'all' order by started_at, metric
    """,
}
