"""Replication."""


def run(rounds: int, share: float) -> None:
    raise NotImplementedError
