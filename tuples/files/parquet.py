"""Parquet files. Arrow reads them, as it does frames, so that both keep their types by the same rules."""

from typing import IO

import pyarrow as pa
import pyarrow.parquet

from tickplant.tuples.arrow import plain_array
from tickplant.tuples.errors import RowError
from tickplant.tuples.files.cells import Cells, Origin, Progress, Sheet, rows_per_piece
from tickplant.tuples.files.source import Source


def read_parquet(source: Source, spool: IO[bytes], progress: Progress) -> Sheet:
    with source.open("rb") as file:
        try:
            parquet = pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            schema, done = parquet.schema_arrow, 0
            columns = [Cells(spool, each.name, Origin.TYPED, _simple(pa.nulls(0, each.type)).type) for each in schema]
            for batch in parquet.iter_batches(rows_per_piece(max(len(columns), 1))):
                batch.validate(full=True)
                for cells, piece in zip(columns, batch.columns, strict=True):
                    cells.append(_simple(piece))
                progress("Reading", (done := done + batch.num_rows) / parquet.metadata.num_rows)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise RowError(f"{source.name} is cut short or damaged ({error}); fetch it again") from None
    return Sheet(columns, lambda row: f"row {row + 1}")


def _simple(piece: pa.Array) -> pa.Array:
    """All text in one type. No field holds a time of day, so that is text too."""
    piece = plain_array(piece)
    is_text = piece.type in (pa.large_string(), pa.string_view(), pa.null()) or pa.types.is_time(piece.type)
    return piece.cast(pa.string()) if is_text else piece
