from collections.abc import Container

from tickplant.tuples.column import Column
from tickplant.tuples.types import Field

def decode(batch: bytes | memoryview, fields: tuple[Field, ...]) -> list[Column]: ...
def check(
    batch: bytes | memoryview, fields: tuple[Field, ...], key: tuple[int, ...], time_column: int | None
) -> tuple[int, int, int]: ...
def mentions(batch: bytes | memoryview, fields: tuple[Field, ...], column: int, wanted: Container[bytes]) -> bool: ...
