"""Field rules: expressions that give a field its value when a key first comes, and when it comes again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tickplant.query.binder import Binder
from tickplant.query.coercion import Literal, as_type, constant_of, types_of
from tickplant.query.declared import fits
from tickplant.query.functions import is_aggregate
from tickplant.query.keeping import Keeper
from tickplant.query.kernel.expression import Case, Expression, Reference
from tickplant.query.kernel.rules import Rule, RuledWriter
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.query.names import Names
from tickplant.query.parsed import pack, term_of
from tickplant.query.syntax import PlacedError, Source, Term
from tickplant.tuples.column import Column, Indices, counting_column
from tickplant.tuples.errors import DefinitionError, QueryError, SettingError
from tickplant.tuples.types import LONG, TIMESTAMP, Field, find_field
from tickplant.tuples.wording import counted

_INSERT, _UPDATE = "insert_rules", "update_rules"
_RULES_IN_A_NOTICE = 3


def has_rules(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get(_INSERT) or settings.get(_UPDATE))


def parse_rules(settings: Mapping[str, Any]) -> dict[str, bytes]:
    """Each rule's syntax tree, by its text."""
    parsed = {}
    for setting in (_INSERT, _UPDATE):
        for name, text in settings.get(setting, {}).items():
            with _blaming(setting, name, text):
                parsed[text] = pack(term_of(text))
    return parsed


class Rules:
    def __init__(self, layout: Layout, store: Store, settings: Mapping[str, Any]) -> None:
        self._layout, self._now = layout, constant_of(0, TIMESTAMP)
        self._names, width = Names(), len(layout.fields)
        self._names.add(Source("", "the table"), layout)
        self._names.add(Source("", "old"), layout)
        for index in range(layout.visible):
            self._names.merge(index, width + index)
        self._rules: dict[tuple[str, str], Rule] = {}
        on_insert, on_update = (self._compile_all(setting, settings) for setting in (_INSERT, _UPDATE))
        self._writer = RuledWriter(store, on_insert, on_update)
        self.columns = {rule.column for rule in self._rules.values()}

    def upsert(self, rows: list[Column], first_row: int, commit_time: int, keeper: Keeper | None) -> None:
        self._now.assign(counting_column(TIMESTAMP, commit_time, 0, 1))
        if keeper is None:
            self._writer.upsert(rows, first_row)
            return
        time = keeper.keep.time

        def keep(start: int, slots: Indices) -> None:
            keeper.note(slots)
            if time is not None and time in self.columns:
                keeper.progress.advance(self._writer.stored(time, slots), commit_time)
            elif time is not None:
                keeper.progress.advance(rows[time].slice(start, start + slots.size), commit_time)
            keeper.trim()

        if self._layout.key == (self._layout.visible,) or keeper.has_room_for(rows[0].size):
            keep(0, self._writer.upsert(rows, first_row))
        else:
            # A key may be dropped and come again within the batch, and is then new, as in any other batching.
            self._writer.upsert_singly(rows, first_row, keep)

    @property
    def notice(self) -> str | None:
        """What the table's status says of the rules that have failed."""
        notices = [
            f"{_title(setting, name)} failed on {counted(count, 'row')} and gave null; the last was row {row}: {why}"
            for setting, name, count, row, why in sorted(self.save(), key=lambda each: -each[3])
        ]
        more = len(notices) - _RULES_IN_A_NOTICE
        return ". ".join(notices[:_RULES_IN_A_NOTICE] + [f"{more} more failed too"] * (more > 0)) or None

    def save(self) -> list[list[Any]]:
        failed = [(which, rule) for which, rule in self._rules.items() if rule.failures]
        return [[*which, rule.failures, rule.last_failed_row, rule.last_error] for which, rule in failed]

    def load(self, saved: list[list[Any]]) -> None:
        for setting, name, *failures in saved:
            if (rule := self._rules.get((setting, name))) is not None:
                rule.failures, rule.last_failed_row, rule.last_error = failures

    def _compile_all(self, setting: str, settings: Mapping[str, Any]) -> list[Rule]:
        """Each comes after those whose results it reads."""
        rules: dict[int, Rule] = {}
        for name, text in settings.get(setting, {}).items():
            with _blaming(setting, name, text):
                rule = self._compile(setting, name, term_of(text, settings.get("parsed_rules", {}).get(text, b"")))
            rules[rule.column] = self._rules[setting, name] = rule
        needs = {column: sorted(rules.keys() & set(rule.reads) - {column}) for column, rule in rules.items()}
        try:
            return [rules[column] for column in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            cycle = [self._layout.fields[column].name for column in reversed(error.args[1])]
            reason = f"{_title(setting, cycle[0])} needs its own result: {' needs '.join(cycle)}"
            raise SettingError(f"{reason}; write old.{cycle[1]} for the stored value", setting, cycle[0]) from None

    def _compile(self, setting: str, name: str, term: Term) -> Rule:
        fields, reads = self._names.fields, set()
        column = find_field(fields[: self._layout.visible], name, "name")
        if column in self._layout.key:
            raise DefinitionError("a field of the key cannot have a rule; compute it before publishing")

        def scope(term: Term) -> Expression | None:
            if term.kind != "input":
                return None
            if setting == _INSERT and term.value >= len(self._layout.fields):
                return constant_of(None, fields[term.value].type)
            reads.add(term.value)
            return Reference(fields[term.value].type, term.value)

        resolved = self._names.resolve(term.rewritten(_refuse_what_is_for_queries))
        expression = _fitted(resolved, fields[column], Binder(scope, {}, self._now))
        return Rule(column, expression, tuple(reads))


def _refuse_what_is_for_queries(term: Term) -> None:
    if is_aggregate(term):
        raise PlacedError(f"a rule sees one row, and cannot use {term.value}(); build on old.FIELD instead", term.at)
    if term.kind == "parameter":
        raise PlacedError("a rule has no parameters; write the value itself", term.at)


def _fitted(term: Term, field: Field, binder: Binder) -> Expression:
    """A literal takes its cue from the field, in the branches of an IF or a CASE too."""
    if term.kind == "case":
        branches = zip(term.operands[::2], term.operands[1::2], strict=True)
        return Case(field.type, [(binder.condition(when), _fitted(then, field, binder)) for when, then in branches])
    operand = binder.operand(term)
    found = types_of([Reference(field.type, 0), operand], term.at)[1]
    # A literal need only be held without loss, which converting it checks.
    adapts = isinstance(operand, Literal) and (
        (found.is_decimal and field.type.is_decimal) or (found, field.type) == (LONG, TIMESTAMP)
    )
    if not adapts and not fits(found, field.type):
        remedy = "" if found.is_nested or field.type.is_nested else f"; write CAST(... AS {field.type})"
        raise PlacedError(f"it gives {found}, but the field is {field.type}{remedy}", term.at)
    return as_type(operand, field.type, term.at)


def _title(setting: str, name: str) -> str:
    return f"the {setting.removesuffix('_rules')} rule of {name}"


@contextmanager
def _blaming(setting: str, name: str, text: str) -> Iterator[None]:
    try:
        yield
    except (DefinitionError, QueryError) as error:
        reason = error.pointing_into(text) if isinstance(error, PlacedError) else error
        raise SettingError(f"{_title(setting, name)}: {reason}", setting, name) from None
