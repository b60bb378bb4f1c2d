"""DuckDB, which splits CSV files and applies strptime formats.

It is given no values to convert beyond that. Its casts round 1.5 to a long, cut decimals to their scale and drop the
offset of a timestamp, all without a word.
"""

import os
from collections.abc import Iterator
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    safe: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
    }
    database = duckdb.connect(config={**safe, **config})
    database.execute("SET enable_progress_bar = false")
    return database


def borrow() -> duckdb.DuckDBPyConnection:
    """For a query that leaves nothing behind. A new database takes far longer than a few rows do."""
    return _lasting(os.getpid()).cursor()


@cache
def _lasting(process: int) -> duckdb.DuckDBPyConnection:
    """With no threads of its own, since it may outlast a fork."""
    return connect(threads=1)


def batches(
    database: duckdb.DuckDBPyConnection, sql: str, parameters: dict[str, Any], rows: int
) -> Iterator[pa.RecordBatch]:
    try:
        yield from database.sql(sql, params=parameters).to_arrow_reader(rows)
    except (pa.ArrowException, OSError) as error:
        # An error in the middle of a result comes by way of Arrow.
        raise duckdb.Error(str(error)) from None
