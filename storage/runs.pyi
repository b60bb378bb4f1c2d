from tickplant.tuples.types import Field

def sound_rows(data: bytes | memoryview, salt: int, row: int) -> tuple[list[tuple[int, int]], int, int]: ...
def leading_run(data: bytes | memoryview, row: int, before_time: int, until_row: int) -> tuple[int, int, int, int]: ...
def check_run(
    data: bytes | memoryview,
    roles: list[tuple[tuple[Field, ...], tuple[int, ...], int | None]],
    skipped: int,
    max_batch_bytes: int,
) -> tuple[int, int, int, int, int]: ...
def restamp(
    data: bytes | memoryview,
    meta: bytes,
    number_at: int,
    number: int,
    salt: int,
    row: int,
    events: int,
    commit_time: int,
    synced: int,
) -> bytes: ...
