"""Whether a command continues an earlier run. The code follows the table `RULES`, and the manual shows it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from ragtide.history.state import State
from ragtide.language.translation import stored


@dataclass(frozen=True)
class Wanted:
    """The run that a command asks for."""

    state: State
    resume: bool = False
    unchanged_since: Callable[[datetime], bool] = lambda _: True
    """This asks a remote knowledge base whether it has been unchanged since the given time."""
    window_moves: bool = False


class Candidate(NamedTuple):
    """An earlier run whose journal is still there."""

    state: State
    committed: bool
    has_judgments: Callable[[], bool]

    @property
    def needs_retry(self) -> bool:
        """Return whether the run was committed with failed calls.

        Such a run is continued under a new id, since a committed run never changes.
        """
        return self.committed and self.state.failed_calls


class Rule(NamedTuple):
    when: str
    """This is the rule as the manual states it."""
    continues: bool
    applies: Callable[[Wanted, Candidate], bool]
    reason: str = ""
    """The user is told this where `--resume` would have continued the run."""


def _is_another_job(new: Wanted, old: Candidate) -> bool:
    if new.state.keyed:
        return new.state.run_id != old.state.run_id
    return old.state.keyed and not old.needs_retry


RULES = (
    Rule(
        "The settings, the dataset or the documents have changed.",
        False,
        lambda new, old: new.state.fingerprint != old.state.fingerprint,
    ),
    Rule(
        "The judge's settings have changed, and it had given a verdict.",
        False,
        lambda new, old: new.state.judge != old.state.judge and old.has_judgments(),
    ),
    Rule("One of the two is for a cron time or a sync that the other is not for.", False, _is_another_job),
    Rule(
        "`--fresh` is given, unless the earlier run was stopped and was fresh too.",
        False,
        lambda new, old: new.state.fresh and (old.needs_retry or not old.state.fresh),
    ),
    Rule(
        "It was stopped just after its commit, and `[gate]`, `--trial` or `--baseline` has changed.",
        False,
        lambda new, old: old.committed and not old.needs_retry and new.state.gate != old.state.gate,
    ),
    Rule("`--resume` is given.", True, lambda new, _: new.resume),
    Rule(
        "`read.since` is a span, and the run is not for a cron time or a sync.",
        False,
        lambda new, _: new.window_moves and not new.state.keyed,
        stored("the window of read.since has moved"),
    ),
    Rule(
        "It began over 24 hours ago. A retry counts from the run whose answers it kept.",
        False,
        lambda new, old: new.state.started_at - old.state.answers_since > timedelta(hours=24),
        stored("it began over 24 hours ago"),
    ),
    Rule(
        "An `http` or `python` section has no `version`, or that or a variable in the system's requests "
        "has changed.",
        False,
        lambda new, old: new.state.system is None or new.state.system != old.state.system,
        stored(
            "the system may have changed, as only an equal `version` in its section shows that it has not"
        ),
    ),
    Rule(
        "A Bedrock knowledge base has had an ingestion job since, or its jobs cannot be read.",
        False,
        lambda new, old: not new.unchanged_since(old.state.answers_since),
        stored("the knowledge base's ingestion jobs do not show that it is unchanged"),
    ),
    Rule("Otherwise.", True, lambda *_: True),
)


def decide(request: Wanted, candidate: Candidate) -> Rule:
    """Return the first rule that applies."""
    return next(rule for rule in RULES if rule.applies(request, candidate))
