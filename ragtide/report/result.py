"""What `evaluate` returns."""

from typing import Any, cast

import polars as pl

from ragtide.datasets.export import wide_rows
from ragtide.files import resolve_path
from ragtide.history.items import run_items
from ragtide.history.store import Store
from ragtide.report.markdown import summary_markdown
from ragtide.report.types import Summary


class Result(dict[str, Any]):
    """A run's summary, as `ragtide run --json` prints it. A notebook shows it as tables."""

    def to_polars(self) -> pl.DataFrame:
        """Return one row for each item that was drawn, in the input's order, with a column for each metric.

        That column holds values, with `METRIC.status`, `.passed`, `.label` and `.reason` beside it.
        """
        items = list(run_items(Store(resolve_path(self["store"])), self["run_id"]).values())
        frame = pl.DataFrame(wide_rows(items), infer_schema_length=None)
        # A column with no value at all has no type yet.
        types = {name: pl.Float64() for name in self["metrics"]}
        flags = {f"{name}.passed": pl.Boolean() for name in self["metrics"]}
        empty = [name for name, kind in frame.schema.items() if kind == pl.Null]
        return frame.cast({name: types.get(name) or flags.get(name) or pl.String() for name in empty})

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        return str(MarkdownIt("js-default").render(summary_markdown(cast(Summary, self))))
