"""Write a file of JSON Lines again as parquet and as CSV, beside itself."""

import sys
from pathlib import Path

import polars as pl

if __name__ == "__main__":
    path = Path(sys.argv[1])
    rows = pl.scan_ndjson(path)
    rows.sink_parquet(path.with_suffix(".parquet"))
    as_json = (
        pl.struct("contexts").struct.json_encode().str.strip_prefix('{"contexts":').str.strip_suffix("}")
    )
    rows.with_columns(contexts=as_json).sink_csv(path.with_suffix(".csv"))
