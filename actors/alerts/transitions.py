"""A watch's steps to the ledger's rows."""

from tickplant.actors.alerts.ledger import Ledger
from tickplant.actors.alerts.rule import Rule
from tickplant.query.kernel.delta import Delta
from tickplant.query.layout import Relation
from tickplant.query.recipe import Recipe
from tickplant.query.watching import Mark, Watch


def recipe_of(rule: Rule) -> Recipe:
    return Recipe(rule.settings["query"], [Relation.from_wire(each[2]) for each in rule.inputs], parsed=rule.parsed)


class Transitions:
    """It is silent up to where the rule had come. There it compares the result with the alerts that are raised, which
    completes a step that was only partly recorded."""

    def __init__(self, ledger: Ledger, watch: Watch) -> None:
        self._ledger, self._watch = ledger, watch
        self.is_reporting = False
        self._silent_until: Mark | None = None
        self._clear_at: int | None = None
        watch.on_step = self._on_step

    def resume_at(self, mark: Mark) -> None:
        self._silent_until, self._watch.break_at, self._watch.sees_every_write = mark, mark[0], True
        self._clear_at = None

    def begin(self) -> None:
        """From a snapshot. What it finds is late if the rule should have seen it before."""
        ledger, watch = self._ledger, self._watch
        is_late, ledger.cursor.must_start = ledger.cursor.must_start in (None, "gap"), None
        watch.sees_every_write = True
        self._reconcile(
            (watch.row, watch.now, True), ledger.live_since - 1 if is_late else max(watch.now, ledger.live_since)
        )
        ledger.flush(even_if_empty=True)

    def _reconcile(self, mark: Mark, at: int) -> None:
        hold = self._watch.forgotten_hold
        self._ledger.cursor.mark, self._silent_until, self.is_reporting = mark, None, True
        self._ledger.reconcile(self._watch.rows(), at, may_clear=not hold)
        self._clear_at = mark[1] + hold if hold else None

    def _on_step(self, change: Delta | None, mark: Mark) -> None:
        if not self.is_reporting:
            if self._silent_until is not None and mark >= self._silent_until:
                self._reconcile(mark, mark[1])
            return
        ledger = self._ledger
        if change is not None:
            for rows, record in ((change.gone(), ledger.leave), (change.inserted(), ledger.enter)):
                if rows.size:
                    ledger.cursor.mark = mark
                    for match in ledger.matches(rows.batch()):
                        record(match, mark[1])
        if self._clear_at is not None and mark[1] >= self._clear_at:
            self._clear_at, ledger.cursor.mark = None, mark
            ledger.reconcile(self._watch.rows(), mark[1])
