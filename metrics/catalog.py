"""Metrics by name."""

from ragtide.errors import BadInput, nearest
from ragtide.metrics import ranking, rubric, text
from ragtide.metrics.metric import Rule
from ragtide.metrics.rubric import Rubric

NAMES = (*rubric.NAMES, *ranking.NAMES, *text.NAMES)


def find_metric(name: str, judge: str | None, embedder: str) -> Rule | Rubric:
    """`judge` and `embedder` identify the suite's models, for signatures."""
    if name in rubric.NAMES:
        if judge is None:
            raise BadInput(
                f'metrics: "{name}" needs a judge. Add [judge] with model = "local" or "openai/NAME", '
                "or pass --judge."
            )
        return rubric.load_rubric(name, judge)
    if rule := ranking.ranking_rule(name) or text.text_rule(name, embedder):
        return rule
    raise BadInput(f'metrics: unknown metric "{name}". {nearest(name, NAMES)}')
