from tickplant.tuples.column import Column

def join_rows(
    columns: list[Column | list[bytes]],
    before: list[bytes],
    after: bytes,
    between: bytes,
    is_json: bool,
    quote_numbers: bool,
) -> bytes: ...
