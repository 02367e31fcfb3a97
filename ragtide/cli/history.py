"""`compare`, `baseline`, `trend`, `compact` and `delete`."""

import re
import sys
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from ragtide.cli.options import JsonOption, MarkdownOption, RunArgument, StoreOption, open_store, print_json
from ragtide.errors import BadInput

if TYPE_CHECKING:
    from ragtide.history.store import Store


def compare(
    old: RunArgument,
    new: RunArgument,
    paired: Annotated[
        bool | None,
        typer.Option(
            "--paired/--unpaired", help="Item by item, or by the means. Default: as their gate does."
        ),
    ] = None,
    markdown: MarkdownOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs, and say what accounts for the change."""
    from ragtide.metrics.stats.checks import too_few_pair
    from ragtide.report.comparison import compare_stored
    from ragtide.report.comparison_text import Block, comparison_blocks
    from ragtide.report.markdown import markdown as as_markdown
    from ragtide.report.run_text import print_blocks
    from ragtide.report.settings import differing
    from ragtide.report.summary import summarize

    opened = open_store(store)
    found = compare_stored(opened, opened.find_run(old), opened.find_run(new), paired)
    found["settings"] = differing(*(summarize(opened, found[side])["settings"] for side in ("old", "new")))
    blocks = list(comparison_blocks(found, "Run {new} against {old}".format(**found), details=True))
    changes = [[row["key"], row["old"] or "-", row["new"] or "-"] for row in found["settings"]]
    same = Block("Both runs had the same settings.")
    blocks.insert(
        1, Block("Settings that differ", ["setting", "old", "new"], changes, 3) if changes else same
    )
    if too_few_pair(found):
        blocks.append(
            Block("These runs share few questions or none. To compare their means, add --unpaired.")
        )
    if markdown:
        markdown.write_text(as_markdown(blocks), "utf-8")
    print_json(found) if as_json else print_blocks(blocks)


def baseline(run: RunArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Make a run the baseline of its suite."""
    from ragtide.history.baselines import pin
    from ragtide.report.terminal import say

    opened = open_store(store)
    run_id = opened.find_run(run)
    suite = pin(opened, run_id)
    print_json({"suite": suite, "baseline": run_id}) if as_json else say(
        f"Run {run_id} is now the baseline of {suite}."
    )


def trend(
    metric: Annotated[str | None, typer.Argument(help="Default: every metric.")] = None,
    suite: Annotated[str | None, typer.Option(help="Only this suite.")] = None,
    slice_: Annotated[str, typer.Option("--slice", help="A stratum, such as a category.")] = "all",
    last: Annotated[int, typer.Option(min=1, help="The most runs of each series.")] = 100,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show each metric over time, with syncs and changes of dataset or judge marked."""
    from ragtide.report import trend as trends

    (print_json if as_json else trends.print_trend)(
        trends.trend(open_store(store), metric, suite, slice_, last)
    )


def compact(
    days: Annotated[
        float, typer.Option(min=0, max=36_500, help="When a stopped run counts as abandoned.")
    ] = 7,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove abandoned attempts, and pack the store now. Safe beside readers and writers."""
    from ragtide.history import compaction

    done = compaction.compact(open_store(store), timedelta(days))
    text = "Packed {runs_packed:,} runs. Removed {attempts_removed} attempts and {files_removed} files."
    print_json(done) if as_json else print(text.format(**done))


def delete(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Ids, prefixes or latest.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Such as 90d or 12h. Baselines are kept.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete runs for good, with every trace of their text."""
    from ragtide.history import deleting
    from ragtide.history.damage import rereading
    from ragtide.progress import notice

    if bool(runs) == (older_than is not None):
        raise BadInput("Name the runs to delete, or give --older-than, but not both.")
    before = None if older_than is None else datetime.now(UTC) - _age(older_than)
    opened = open_store(store)
    plan = rereading(lambda: deleting.plan(opened, runs or [], before))
    notice(plan.describe())
    if plan.runs:
        if not yes:
            print("Delete them for good? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise BadInput("Nothing was deleted. To delete without being asked, add --yes.")
        _give_up_batches(opened, {run["run_id"] for run in plan.runs})
        rereading(lambda: deleting.delete(opened, plan.runs))
    ids = {
        name: [run["run_id"] for run in found]
        for name, found in (("deleted", plan.runs), ("kept", plan.kept))
    }
    if as_json:
        print_json(ids | {"labels": plan.labels, "reports": plan.reports})
    else:
        print(f"Runs deleted: {len(plan.runs):,}.")


def _give_up_batches(store: "Store", run_ids: set[str]) -> None:
    from ragtide.history.attempt import attempts

    if any(attempt.batches for attempt in attempts(store)):
        from ragtide.run.batches import give_up_batches

        give_up_batches(store, run_ids)


def _age(text: str) -> timedelta:
    if not (match := re.fullmatch(r"(\d{1,5}) ?([hdw])", text.strip().lower())):
        raise BadInput(
            f"--older-than {text}: expected a number of hours, days or weeks, as in 12h, 90d or 8w."
        )
    return int(match[1]) * timedelta(hours={"h": 1, "d": 24, "w": 168}[match[2]])
