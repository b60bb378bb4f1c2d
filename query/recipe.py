"""What a derived table has to keep, given its query and its settings; and the settings that a query cannot have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tickplant.query.declared import conform
from tickplant.query.keeping import Keep
from tickplant.query.kernel.expression import Reference
from tickplant.query.kernel.store import Store
from tickplant.query.kernel.subsets import Subset
from tickplant.query.layout import Relation
from tickplant.query.parsed import select_of
from tickplant.query.planner import Plan, plan
from tickplant.query.syntax import PlacedError, Select
from tickplant.query.timing import Clock
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import TIMESTAMP, find_field, parse_field


@dataclass(frozen=True)
class Recipe:
    """Spans are in nanoseconds."""

    sql: str
    relations: Sequence[Relation]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    keep_rows: int | None = None
    keep_for: int | None = None
    time: str | None = None
    lateness: int | None = None
    once: bool = False
    max_rows: int | None = None
    parsed: bytes = b""
    # If given, the result has just these columns, which the query's are matched to by name.
    fields: Sequence[str] | None = None
    indices: Sequence[Sequence[str]] = ()
    publish_interval: int | None = None

    @property
    def select(self) -> Select:
        select = select_of(self.sql, self.parsed)
        return select if self.fields is None else conform(select, [*map(parse_field, self.fields)])

    def plan(self, stores: Sequence[Store], now: int) -> Plan:
        inputs = list(zip(self.relations, stores, strict=True))
        try:
            planned = plan(self.select, self.parameters, inputs, Clock(now, not self.once), as_table=True)
        except PlacedError as error:
            raise error.pointing_into(self.sql) from None
        planned.pipeline.is_filled = True
        return planned


def settles(recipe: Recipe, planned: Plan) -> bool:
    """Whether input rows come to be in the result for good, so that they need not be kept."""
    may_settle = not any(isinstance(each, Subset) for each in planned.stateful[:1])
    if recipe.lateness is None:
        return may_settle and recipe.relations[0].is_append_only and not planned.joins
    times = planned.joins[0].times if len(planned.joins) == 1 else None
    if times is None or times[0].type != TIMESTAMP:
        raise DefinitionError("lateness is for a query with one ASOF JOIN, on timestamps")
    if not all(each.is_append_only for each in recipe.relations):
        raise DefinitionError(
            "lateness needs both sides to be streams with no key, or tables that hold all of such a stream"
        )
    if not may_settle:
        raise DefinitionError("with lateness, put LIMIT, FOR and moving windows in a query on this table instead")
    return True


def keep_of(recipe: Recipe, planned: Plan) -> Keep | None:
    """Refuses whatever could bring back part of a group, or would make the rows depend on when the table restarted."""
    if recipe.keep_rows is None and recipe.keep_for is None:
        if recipe.time is not None:
            raise DefinitionError("time names the column that keep_for goes by; give keep_for too")
        return None
    if not settles(recipe, planned) or any(isinstance(each, Subset) for each in planned.stateful):
        raise DefinitionError(
            "keep_rows and keep_for need a query over a stream with no key, with no LIMIT, FOR or moving window, "
            "and with lateness if it has a join; otherwise set them on the table that the query reads"
        )
    grouping = planned.grouping
    if recipe.keep_rows is not None and (grouping is not None or planned.joins):
        raise DefinitionError("a table of groups or of a join takes keep_for, not keep_rows")
    if recipe.keep_for is None:
        return Keep(recipe.keep_rows)
    if recipe.keep_rows is not None:
        raise DefinitionError("a table made by a query takes keep_rows or keep_for, not both")
    if recipe.relations[0].time is None and recipe.lateness is None:
        raise DefinitionError("keep_for counts back from the stream's newest time; create the stream with time=")
    fields = planned.layout.fields[: planned.layout.visible]
    suitable = [
        index
        for index, output in enumerate(planned.outputs[: len(fields)])
        if output.type == TIMESTAMP
        and (grouping is None or (isinstance(output, Reference) and output.index in grouping.store.key))
    ]
    chosen = suitable if recipe.time is None else [find_field(fields, recipe.time, "time")]
    if len(chosen) != 1 or chosen[0] not in suitable:
        which = "a timestamp of the result" + ("" if grouping is None else " that it is grouped by")
        raise DefinitionError(f"keep_for goes by {which}; name it with time=")
    return Keep(None, recipe.keep_for, chosen[0])
