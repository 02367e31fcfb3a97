import random
from collections import Counter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragtide.metrics.stats.sampling import POOLED, allocate, draw


def population(sizes):
    pairs = [(f"{name}-{i}", str(name)) for name, size in enumerate(sizes) for i in range(size)]
    return pl.DataFrame(pairs, schema=["conversation_id", "stratum"], orient="row")


def test_allocation_is_by_largest_remainder_with_two_at_least():
    assert allocate({"a": 55, "b": 33, "c": 22}, 11) == {"a": 6, "b": 3, "c": 2}
    assert allocate({"a": 900, "b": 96, "c": 3, "d": 1}, 100) == {"a": 88, "b": 9, "c": 2, "d": 1}


@given(st.lists(st.integers(1, 60), min_size=1, max_size=40), st.integers(1, 300))
def test_the_sample_has_its_size_and_its_weights_add_up(sizes, size):
    drawn = draw(population(sizes), size, seed=0)
    assert drawn["conversation_id"].n_unique() == drawn.height == min(size, sum(sizes))
    assert drawn["weight"].min() >= 1
    assert drawn["weight"].sum() == pytest.approx(sum(sizes))


def test_800_categories_pool_the_small_and_keep_weights_even():
    drawn = draw(population([2000, 1000] + [3] * 798), 1000, seed=0)
    assert Counter(drawn["stratum"]) == {"0": 371, "1": 185, POOLED: 444}
    assert drawn["weight"].max() / drawn["weight"].min() < 1.01


@pytest.mark.parametrize("sizes", [[20_000] + [1] * 600 + [2] * 199, [5000] + [1] * 799])
def test_small_strata_that_just_fit_do_not_starve_a_large_one(sizes):
    assert draw(population(sizes), 1000, seed=0)["weight"].max() < 1.01 * sum(sizes) / 1000


def test_pooled_categories_keep_their_own_estimates(project):
    rows = [
        {"question": f"Q{i}", "reference": "a", "answer": "a", "category": f"c{i % 80}"} for i in range(400)
    ]
    summary = project.write(rows, ["fuzzy"], sample={"size": 100}).run()
    assert len(summary["slices"]) == len(project.sql("select distinct category from items")) > 50
    assert "pooled" in summary["notices"][0]


@pytest.mark.parametrize("sizes", [[1500, 400, 100], [3] * 800])
def test_the_sample_survives_reordering_and_growth_but_not_another_seed(sizes):
    def ids(frame, seed=0):
        return set(draw(frame, 1000, seed)["conversation_id"])

    frame = population(sizes)
    grown = pl.concat([frame, frame.sample(100, seed=1).with_columns(pl.col("conversation_id") + "new")])
    assert ids(frame.sample(fraction=1, shuffle=True, seed=2)) == ids(frame)
    assert len(ids(grown) & ids(frame)) > 930
    assert len(ids(frame, seed=1) & ids(frame)) < 600


def test_a_run_samples_whole_conversations_and_says_so(project):
    rows = [
        {
            "conversation_id": f"c{c}",
            "question": f"Q{c}.{turn}",
            "reference": "a",
            "answer": "a" if c % 4 else "b",
        }
        | {"category": "rare" if c % 4 == 0 else "common"}
        for turn in range(2)
        for c in range(1200)
    ]
    project.write(rows, ["exact_match"])
    text = project.cli("run", "ragtide.toml", "--direct")
    assert "Sampled 1,000 of 1,200 conversations (2,000 items)" in text
    assert "--set sample.size=all" in text
    assert project.sql("select distinct count(*) as n from items group by conversation_id") == [{"n": 2}]
    assert project.sql("select mean from trends") == [{"mean": pytest.approx(0.75)}]
    assert project.run({"sample.size": "all"})["items"] == 2400
    assert project.run(limit=7)["conversations"] == 7


def test_ids_and_sample_do_not_depend_on_the_order_of_a_file_without_ids(project):
    rows = [
        {"question": f"Why {i}{' really' * (i % 25)}?", "reference": "a", "answer": "a"} for i in range(300)
    ]
    for _ in range(2):
        project.write(rows, ["exact_match"], sample={"size": 50}).run()
        random.Random(0).shuffle(rows)
    assert project.sql("select distinct count(*) as n from items group by item_id, question, weight") == [
        {"n": 2}
    ]
    strata = {row["stratum"] for row in project.sql("from items")}
    assert strata == {"1 turn / short", "1 turn / medium", "1 turn / long"}


def test_any_column_can_stratify(project):
    rows = [{"question": f"Q{i}", "reference": "a", "answer": "a", "Region": "ab"[i % 2]} for i in range(4)]
    project.write([*rows, {"question": "Q"}], ["exact_match"], sample={"by": ["region"]})
    assert {row["slice"] for row in project.run()["slices"]} == {"stratum=a", "stratum=b", "stratum=(none)"}
