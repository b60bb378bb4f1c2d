"""Counts as commands report them."""


def counted_rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
