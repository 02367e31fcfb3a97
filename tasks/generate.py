"""Stage 4: each item's answer, from the generator or from the dataset."""

from ragtide.language.translation import stored
from ragtide.run.answering import ask_generator
from ragtide.run.cluster import map_shards
from ragtide.run.context import Run
from ragtide.run.shards import Shards
from ragtide.run.sources import with_gold_ids
from ragtide.run.streams import without_broken_streams
from ragtide.tasks.stage import stage


@stage
def generate(run: Run, shards: Shards) -> Shards:
    """Add the answers to the shards. A service that also retrieves adds the contexts too."""
    if run.suite.generator is None:
        return shards
    shards = [
        done.shard
        for done in map_shards(run, shards, ask_generator, [run.suite.generator, run.suite.retriever])
    ]
    shards = without_broken_streams(run, shards)
    reasons = [row["finish_reason"] for shard in shards for row in shard.read("answers", "finish_reason")]
    if cut := reasons.count("length"):
        # A sweep comes here for each setting and round, and says it once.
        if run.session.scope:
            run.attempt.note(
                stored(
                    "Some answers were cut off at the generator's token limit, and were scored as they stood."
                )
            )
        else:
            run.attempt.note(
                stored(
                    "{count:,} answers were cut off at the generator's token limit, and were scored as "
                    "they stood.",
                    count=cut,
                )
            )
    return with_gold_ids(run, shards) if run.suite.generator_retrieves else shards
