#!/usr/bin/env bash
# Makes the shipped weights. The argument is a folder of the labelled sets that docs/agreement.md lists.
set -euo pipefail
data=$(realpath "$1")
cd "$(dirname "$0")/.."
own=scripts/training
answers=("$own"/answers_{en,zh}.jsonl "$own/short_answers.jsonl" "$data/model_written/answers.jsonl")
gold=$(mktemp -d)/gold_passages.jsonl
uv run scripts/gold_passages.py "$data/xquad_en" 120 >"$gold"
uv run scripts/gold_passages.py "$data/drcd_dev" 50 >>"$gold"

uv run scripts/fit_judge.py -o metrics/local/weights.json \
    --sentences "$own/sentences.tsv" \
    --facts "$own"/answers_{en,zh}.jsonl "$data"/{ragtruth_qa,citecheck_zh,evouna_tq,nomiracl_zh}.jsonl \
    --refusal "$own/refusals.jsonl" "$data"/{xstest_refusal,mtrag_abstention,model_written/refusals}.jsonl \
    --faithfulness "${answers[@]}" "$data"/{ragtruth_qa,citecheck_zh}.jsonl \
    --correctness "${answers[@]}" "$data"/{nq301,evouna_nq}.jsonl \
    --context_relevance "$own/passages.jsonl" "$data"/nomiracl_{en,zh}.jsonl "$gold"
