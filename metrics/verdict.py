"""A run's verdict."""

from collections.abc import Iterable, Mapping
from typing import Any

FAILURE_LIMIT = 0.05


def too_many_failures(estimate: Mapping[str, Any]) -> bool:
    """Failed calls are not random, so past the limit the mean of the rest cannot be trusted."""
    return bool(
        estimate["failed"] > FAILURE_LIMIT * (estimate["scored"] + estimate["failed"] + estimate["pending"])
    )


def verdict(estimates: Iterable[Mapping[str, Any]]) -> str:
    """From each metric's overall estimate."""
    return "inconclusive" if any(map(too_many_failures, estimates)) else "pass"
