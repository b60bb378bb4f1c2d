"""A feed whose every row can be accounted for."""

import os

import tickplant

FIELDS = '["n long", "run long", "symbol string"]'


class Counter(tickplant.Actor):
    """Writes 0, 1, 2 and so on from its cursor, and notes in a file each row that has been acknowledged."""

    def __init__(self, notes):
        super().__init__()
        self._notes = notes

    def on_start(self):
        self.after(0, self._open)

    def _open(self):
        self._writer = self.plant.writer("Ticks", producer="counter")
        self._next = int(self._writer.cursor or b"0")
        self.every(0.02, self._write)

    def _write(self):
        numbers = range(self._next, self._next + 5)
        self._writer.write([(n, os.getpid(), "ABC"[n % 3]) for n in numbers], cursor=str(numbers.stop).encode())
        self._writer.flush()
        self._next = numbers.stop
        with open(self._notes, "a") as notes:
            notes.write("".join(f"{n} {os.getpid()}\n" for n in numbers))


def counter_on(node, notes):
    return f'actors.counter {{ node = {node}, class = "tests.nodes.counting:Counter", args = ["{notes}"] }}\n'


def acknowledged(notes):
    """As `(n, run)`."""
    lines = notes.read_text().split("\n")[:-1] if notes.exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def check_whole(plant, notes):
    """Returns the stream's rows as `(n, run)`."""
    noted = acknowledged(notes)
    stored = [(row["n"], row["run"]) for row in plant.read("Ticks").to_dicts()]
    assert [n for n, _ in stored] == list(range(len(stored)))
    assert noted and set(noted) <= set(stored)
    return stored
