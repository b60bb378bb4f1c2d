"""Loading a file into a table or stream."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from tickplant.tuples.errors import NotFoundError, WriteError
from tickplant.tuples.types import quote_name

if TYPE_CHECKING:
    from tickplant.client.plant import Plant

_TYPES = {"BOOLEAN": "bool", "INTEGER": "int", "BIGINT": "long", "DOUBLE": "double", "FLOAT": "double"}
_READERS = {".parquet": "read_parquet", ".jsonl": "read_json", ".ndjson": "read_json"}


def load(
    plant: Plant,
    path: Path,
    into: str,
    key: Sequence[str] | str,
    on_rows: Callable[[int], None],
    time: str | None = None,
    types: Mapping[str, str] | None = None,
) -> int:
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with path.open("rb") as file, duckdb.connect(config=dict(settings)) as database:
        try:
            reader = _READERS.get(path.suffix.lower(), "read_csv")
            rows = database.sql(f"FROM {reader}('/dev/fd/{file.fileno()}')")
            if time is not None and dict(each[:2] for each in rows.description)[time] == "BIGINT":
                name = '"' + time.replace('"', '""') + '"'
                unit = f"CASE WHEN {name} < 1e11 THEN 1000000000 WHEN {name} < 1e14 THEN 1000000 WHEN {name} < 1e17 THEN 1000 ELSE 1 END"
                rows = rows.project(f"* REPLACE (make_timestamp_ns({name} * {unit}) AS {name})")
            try:
                plant.describe(into)
            except NotFoundError:
                fields = [
                    f"{quote_name(name)} {(types or {}).get(name) or _type(str(type_))}"
                    for name, type_, *_ in rows.description
                ]
                plant.create_table(into, fields, key, time=time)
            with plant.writer(into) as writer:
                for batch in rows.to_arrow_reader(65_536):
                    writer.write(batch)
                    on_rows(batch.num_rows)
        except duckdb.Error as error:
            raise WriteError(f"cannot read {path}: {error}") from None
    return writer.rows_stored


def _type(name: str) -> str:
    if name.startswith("DECIMAL"):
        return name
    return "timestamp" if name.startswith(("TIMESTAMP", "DATE")) else _TYPES.get(name, "string")
