"""Conditions on time: windows that move with the clock, FOR, and the part of a stream that a scan needs."""

from collections.abc import Callable
from typing import Any

from tickplant.query.binder import Binder
from tickplant.query.coercion import constant_of, value_of
from tickplant.query.functions.invocation import reads_rows
from tickplant.query.kernel.arithmetic import Arithmetic, Comparison
from tickplant.query.kernel.calls import Call
from tickplant.query.kernel.expression import Expression, Junction
from tickplant.query.kernel.pipeline import Filter, Operator
from tickplant.query.kernel.store import Store
from tickplant.query.kernel.subsets import Window
from tickplant.query.layout import Relation
from tickplant.query.syntax import MIRRORED, PlacedError, Term, is_now
from tickplant.tuples.column import counting_column
from tickplant.tuples.types import LONG, STRING, TIMESTAMP

EARLIEST, LATEST = -(1 << 63), (1 << 63) - 1

# An operator, with the time on its left and this on its right.
_Bound = tuple[str, Expression]


class Clock:
    """The kernel never reads the time: it is told. A snapshot's clock stands still, so its windows are mere filters."""

    def __init__(self, now: int, is_running: bool) -> None:
        self.is_running = is_running
        self.now = constant_of(now, TIMESTAMP)
        self._time = now
        self._windows: list[tuple[Window, list[_Bound]]] = []

    @property
    def is_needed(self) -> bool:
        return bool(self._windows)

    def set(self, now: int) -> None:
        self._time = max(self._time, now)
        self.now.assign(counting_column(TIMESTAMP, self._time, 0, 1))
        for window, bounds in self._windows:
            window.move_to(*_span([(operator, value_of(bound)) for operator, bound in bounds]))

    def filter(self, terms: list[Term], binder: Binder) -> list[Operator]:
        """For those of the conditions that do not move."""
        conditions = [binder.condition(term) for term in terms if not (self.is_running and _moving_bound(term))]
        return [Filter(conditions[0] if len(conditions) == 1 else Junction(conditions, False))] if conditions else []

    def windows(self, terms: list[Term], binder: Binder, source: Store) -> list[Operator]:
        """For those that do."""
        bounds: dict[Term, list[_Bound]] = {}
        for subject, operator, bound in filter(None, map(_moving_bound, terms if self.is_running else [])):
            comparison = Term("binary", operator, (subject, bound), bound.at)
            operands = binder.with_clock(self.now).invocation(comparison)
            if [operands.any(0).type, operands.any(1).type] != [TIMESTAMP] * 2:
                raise PlacedError("a moving window compares timestamps", subject.at)
            bounds.setdefault(subject, []).append((operator, operands.any(1)))
        windows: list[Operator] = []
        for subject, its_bounds in bounds.items():
            window = Window(windows[-1].store if windows else source, binder.expression(subject), False)
            self._windows.append((window, its_bounds))
            windows.append(window)
        return windows

    def hold(
        self, term: Term, binder: Binder, source: Store, sequence: Expression, written_at: Callable[[int], int] | None
    ) -> Operator:
        """A row has matched since the write that the query first saw match, or else since it saw that."""
        delay = binder.constant(term, LONG, "FOR")
        if delay < 0:
            raise PlacedError("FOR takes a time that is not negative", term.at)
        since = self.now if written_at is None else Call(TIMESTAMP, written_at, [sequence], "FOR")
        due = Arithmetic(TIMESTAMP, "-", self.now, constant_of(delay, LONG))
        if self.is_running:
            self._windows.append((window := Window(source, since, True), [("<=", due)]))
            return window
        if written_at is None:
            raise PlacedError("FOR needs a live query, or a table that is not derived", term.at)
        return Filter(Comparison("<=", since, due))


def scan_terms(terms: list[Term], binder: Binder, stream: Relation) -> dict[str, Any]:
    """The times and symbols outside which no row passes the conditions."""
    bounds, wanted = [], {}
    for term in terms:
        subject, operator, given = _bound(term, lambda each: not each.contains(reads_rows)) or (term, "", term)
        if subject == Term("input", stream.time):
            bounds.append((operator, value_of(binder.invocation(Term("call", "", (given,))).typed(0, TIMESTAMP))))
        elif subject == Term("input", stream.symbol) and operator == "=":
            wanted["symbols"] = [value_of(binder.invocation(Term("call", "", (given,))).typed(0, STRING)) or ""]
        elif term.kind == "member" and term.operands[0] == Term("input", stream.symbol):
            listed = term.operands[1:]
            wanted |= (
                {"symbols": [each.value for each in listed]} if all(each.kind == "string" for each in listed) else {}
            )
    first, last = _span(bounds)
    return wanted | {
        "from_time": None if first == EARLIEST else first,
        "until_time": None if last == LATEST else last + 1,
    }


def _span(bounds: list[tuple[str, int | None]]) -> tuple[int, int]:
    first, last = EARLIEST, LATEST
    for operator, time in bounds:
        if time is None or (operator, time) in ((">", LATEST), ("<", EARLIEST)):
            return LATEST, EARLIEST
        first = max(first, time + (operator == ">")) if operator[0] != "<" else first
        last = min(last, time - (operator == "<")) if operator[0] != ">" else last
    return first, last


def _bound(term: Term, is_bound: Callable[[Term], bool]) -> tuple[Term, str, Term] | None:
    """A comparison, turned so that the bound is on the right."""
    if term.kind != "binary" or term.value not in MIRRORED:
        return None
    left, right = term.operands
    if is_bound(left) == is_bound(right):
        return None
    return (left, term.value, right) if is_bound(right) else (right, MIRRORED[term.value], left)


def _moving_bound(term: Term) -> tuple[Term, str, Term] | None:
    found = _bound(term, lambda each: not each.contains(reads_rows))
    if found is None:
        return None
    subject, operator, bound = found
    if (subject.kind, subject.value) == ("binary", "-") and is_now(subject.operands[0]):
        # now() - t < age is t > now() - age.
        now, subject = subject.operands
        operator, bound = MIRRORED[operator], Term("binary", "-", (now, bound), bound.at)
    return (subject, operator, bound) if bound.contains(is_now) and not subject.contains(is_now) else None
