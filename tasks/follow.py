"""Before stage 3: each question's state against the documents, with the gold ids of those that moved."""

from ragtide.questions.states import Checked
from ragtide.records import Row
from ragtide.run.context import Run
from ragtide.run.following import COLUMNS, check_questions, state_row
from ragtide.run.shards import Shard, Shards
from ragtide.tasks.stage import stage


def follow(run: Run, shards: Shards) -> Shards:
    return follow_documents(run, shards) if run.folder else shards


@stage
def follow_documents(run: Run, shards: Shards) -> Shards:
    items = (item for shard in shards for item in shard.read("items", *COLUMNS))
    found = check_questions(run.attempt.store, run.suite.name, run.folder, items) if run.folder else []
    checked = {one.id: one for one in found}

    def with_states(shard: Shard) -> Shard:
        own = [_as_it_is_now(item, checked[item["item_id"]]) for item in shard.read("items")]
        states = (state_row(checked[item["item_id"]]) for item in own)
        return shard.with_table("items", own).with_table("states", states)

    return list(map(with_states, shards))


def _as_it_is_now(item: Row, checked: Checked) -> Row:
    grades = checked.graded(item["gold_ids"], item["gold_grades"])
    gold_grades = list(grades.values()) if item["gold_grades"] else None
    return item | {"state": checked.state, "gold_ids": list(grades), "gold_grades": gold_grades}
