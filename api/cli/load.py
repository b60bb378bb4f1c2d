"""`tickplant load`."""


def load() -> None:
    """Load a file into a table."""
