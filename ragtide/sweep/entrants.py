"""The settings in a race, with all that is known of each."""

from dataclasses import dataclass, field

from ragtide.metrics.stats.sweep import Standing
from ragtide.records import Row
from ragtide.sweep.grid import Setting
from ragtide.sweep.results import Results


@dataclass
class Entrant:
    number: int
    setting: Setting
    raced: Results = field(default_factory=Results)
    held_out: Results = field(default_factory=Results)
    estimate: Row = field(default_factory=dict)
    """This is the metric's estimate on all that was raced."""
    standings: list[Standing] = field(default_factory=list)
    """There is one for each round in which the setting's scores could be trusted."""
    rounds: int = 0
    ruled_out: Row | None = None
    """This has the `kind` of reason, the `metric`, and the figures that show it."""

    @property
    def evaluations(self) -> int:
        return self.raced.usage.height + self.held_out.usage.height


@dataclass(frozen=True)
class Outcome:
    entrants: list[Entrant]
    winner: Entrant | None
    rounds: list[int]
    """By the end of each round, this many conversations had been asked."""
    held_out: int
    gain: Row
    doubt: Row | None = None
    """This says why a gain on the held-out questions is not enough to adopt the winner."""

    @property
    def is_better(self) -> bool:
        return bool(self.gain["is_shown"]) and not self.doubt
