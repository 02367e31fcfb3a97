"""A seeded, stratified sample of whole conversations."""

import hashlib
from collections.abc import Mapping

import polars as pl

POOLED, ALWAYS = "(small strata)", "(must pass)"


def allocate(sizes: Mapping[str, int], total: int) -> dict[str, int]:
    """Share out the places in proportion to size, by largest remainder.

    Each stratum gets at least min(2, size).
    """
    places: dict[str, int] = {}
    free = dict(sizes)
    while free:
        left, population = total - sum(places.values()), sum(free.values())
        short = {name: min(2, size) for name, size in free.items() if size * left < min(2, size) * population}
        if not short or len(free) == 1:
            places |= {name: size * left // population for name, size in free.items()}
            by_remainder = sorted(free, key=lambda name: (-(free[name] * left % population), name))
            for name in by_remainder[: total - sum(places.values())]:
                places[name] += 1
            break
        places |= short
        free = {name: size for name, size in free.items() if name not in short}
    return places


def pool(sizes: Mapping[str, int], total: int) -> set[str]:
    """Return the strata to merge if their minimums do not fit or would take half the large ones' places.

    All those whose fair share is under two places go together. Merging just enough of them would leave
    the large strata two places each, and huge weights.
    """
    population = sum(sizes.values())
    large = sorted((size, name) for name, size in sizes.items() if size * total >= 2 * population)
    minimums = sum(min(2, size) for size in sizes.values())
    left = total - (minimums - 2 * len(large))
    if minimums <= total and 2 * left * population >= total * sum(size for size, _ in large):
        return set()
    while large and 2 * (len(large) + 1) > total:
        large.pop(0)
    return set(sizes) - {name for _, name in large}


def draw(conversations: pl.DataFrame, size: int, seed: int) -> pl.DataFrame:
    """Draw conversations, given their `conversation_id` and `stratum`, and add a `weight` of N_h / n_h.

    Each stratum gives its lowest hashes of seed and id, so the choice ignores the file's order and mostly
    survives its growth.
    """
    if conversations.height <= size:
        return conversations.with_columns(weight=pl.lit(1.0))
    small = pl.col("stratum").is_in(list(pool(_sizes(conversations), size)))
    hashes = [hashlib.sha256(f"{seed}:{id_}".encode()).digest() for id_ in conversations["conversation_id"]]
    conversations = conversations.with_columns(
        stratum=pl.when(small).then(pl.lit(POOLED)).otherwise("stratum"), hash=pl.Series(hashes)
    )
    places = pl.col("stratum").replace_strict(allocate(_sizes(conversations), size))
    return (
        conversations.sort("hash")
        .with_columns(weight=pl.len().over("stratum") / places)
        .filter(pl.int_range(pl.len()).over("stratum") < places)
        .drop("hash")
    )


def draw_with_required(conversations: pl.DataFrame, size: int, seed: int) -> pl.DataFrame:
    """Draw as `draw` does, but always take the conversations marked `must_pass`.

    They form a stratum that stands only for itself, and take up to half of the sample's places.
    """
    required, others = (conversations.filter(must_pass=flag).drop("must_pass") for flag in (True, False))
    if conversations.height <= size or required.is_empty():
        return draw(conversations.drop("must_pass"), size, seed)
    drawn = draw(others, max(size - required.height, (size + 1) // 2), seed)
    return pl.concat([required.with_columns(stratum=pl.lit(ALWAYS), weight=pl.lit(1.0)), drawn])


def _sizes(conversations: pl.DataFrame) -> dict[str, int]:
    return dict(conversations["stratum"].value_counts().iter_rows())
