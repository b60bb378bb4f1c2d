from collections.abc import Sequence

from tickplant.tuples.column import Column

def sort_batch(columns: list[Column], order: Sequence[tuple[int, bool]]) -> list[Column]: ...
