"""Counts as messages give them."""


def counted(count: int, thing: str, zero: str = "0") -> str:
    return f"{f'{count:,}' if count else zero} {thing}{'s' * (count != 1)}"
