"""What becomes of the stored streams and tables when a project is applied over them."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import Build
from tickplant.node.contents import UNKNOWN, Contents, Entry, Job, contents_of
from tickplant.node.inputs import Inputs
from tickplant.node.jobs import define_job
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.model import Project
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.storage.segment import Segment
from tickplant.tuples.errors import Error, suggest

AnyTable = Entry[TableSpec | DerivedSpec]
# These change how a table serves its rows, and not the rows.
_SERVING = ("indices", "publish_interval")


def others_in(catalogue: Catalogue, project: Project) -> Contents:
    """What the project's other nodes last said that they have.

    Of two with one name, the one that this node already uses counts, and otherwise the first node's.
    """
    others, manifests = Contents(), catalogue.membership.manifests if catalogue.membership else {}
    names = sorted(manifests.keys() & project.nodes.keys(), reverse=True)
    said = [contents_of(manifests[name].to_wire(), name) for name in names]
    in_use = {(each.node, each.identity) for each in catalogue.lasting().values()}
    for theirs in [*said, *(each.only(lambda entry: (entry.node, entry.identity) in in_use) for each in said)]:
        others.streams, others.tables = others.streams | theirs.streams, others.tables | theirs.tables
        others.jobs |= theirs.jobs
    return others


class Revision:
    """Gives the draft's entries the identities that they can keep. What would lose rows is an error of the project."""

    # Whether it is an error that something on another node would no longer fit. A project is for that node to apply.
    minds_others = False

    def __init__(
        self, built: Build, catalogue: Catalogue, old: Inputs, discard: Collection[str], others: Contents
    ) -> None:
        self._project, self._draft, self._new = built.project, built.draft, built.draft.contents
        self._catalogue, self._old, self._discard = catalogue, old, discard
        # The streams that may go only because they have no rows yet.
        self.taken_for_empty: list[str] = []
        known = [*catalogue.streams, *catalogue.tables, *(job.name for job in catalogue.jobs.values())]
        for name in discard:
            if name not in known and not name.startswith("node/"):
                self._project.problems.warn(
                    self._project.place_of(), f"there is no {name!r} to discard{suggest(name, known)}"
                )
        self._keep_what_was_made_at_run_time(others)
        for job in catalogue.jobs.values():
            self._carry_job(job)
        self._identify_others(others)
        for name, stream in catalogue.streams.items():
            self._carry_stream(stream, self._new.streams.get(name))
        for name, table in catalogue.tables.items():
            self._carry_table(table, self._new.tables.get(name))

    def _keep_what_was_made_at_run_time(self, others: Contents) -> None:
        """With all that other nodes have beyond the project, which it may be made from."""

        def refit(entry: Entry[Any]) -> Entry[Any]:
            return replace(entry, compiled=None) if entry.node else Entry(self._with_new_inputs(entry.spec))

        own = self._catalogue.only(lambda each: each.node is None and each.origin is None)
        self._draft.provide(name for name in self._catalogue.tables if name in ALERT_TABLES)
        theirs = {
            actor: each
            for actor, each in others.by_actor().items()
            if not own.clashes_with(actor, getattr(each.spec, "stream", None))
        }
        entries = {actor: each for actor, each in (theirs | own.by_actor()).items() if not self._new.find(actor)}
        for actor, error in self._draft.add_all(entries, refit).items():
            if entries[actor].node is None or self.minds_others:
                self._refuse_misfit(actor, entries[actor].spec.name, error)
        for actor, job in others.jobs.items():
            if actor not in own.jobs:
                self._new.jobs.setdefault(actor, job)

    def _identify_others(self, others: Contents) -> None:
        """What no node now claims keeps its identity, since it may be on its way from one to another."""
        known = self._catalogue.lasting() | others.lasting()
        for actor, new in self._new.lasting().items():
            if new.node is not None and actor in known:
                new.identity, new.created = known[actor].identity, known[actor].created

    def _with_new_inputs(self, spec: Any) -> Any:
        """A table that it names may have ceased to stand for its stream, by gaining rules, limits or a key."""
        if not isinstance(spec, DerivedSpec):
            return spec
        names = zip(spec.inputs, self._old.resolve(spec.query), self._draft.inputs.resolve(spec.query), strict=True)
        return replace(
            spec, inputs=[new if had == old and had.startswith("stream/") else had for had, old, new in names]
        )

    def _refuse_misfit(self, actor: str, name: str, error: Error) -> None:
        if name not in self._discard:
            reason = f"{actor} was made at run time, and does not fit the project: {error}"
            self._project.problems.error(self._project.place_of(actor), f"{reason}\nDrop it, or pass --discard {name}")

    def _carry_job(self, old: Job) -> None:
        if old.origin is None and old.node is None and old.actor not in self._new.jobs:
            warnings: list[str] = []
            try:
                define_job(self._draft, old.kind, old.name, old.settings or {}, warnings=warnings)
            except Error as error:
                self._refuse_misfit(old.actor, old.name, error)
            for warning in warnings:
                self._project.problems.warn(self._project.place_of(), f"{old.actor}: {warning}")
        if (new := self._new.jobs.get(old.actor)) is not None and new.node is None and old.identity != UNKNOWN:
            new.identity, new.created = old.identity, old.created

    def _carry_stream(self, old: Entry[StreamSpec], new: Entry[StreamSpec] | None) -> None:
        if old.node is not None:
            return self._refuse_to_take_over(old, new)
        objections = [] if new is None else old.spec.schema().objections_to(new.spec.schema())
        if new is not None and new.node is None and not objections:
            new.identity, new.created = old.identity, old.created
        elif old.spec.name in self._discard:
            pass
        elif not self._holds_rows(old):
            self.taken_for_empty.append(f"stream/{old.spec.name}")
        elif new is not None and new.node is not None:
            self._refuse(old, f"has stored rows here, and they cannot move with it to {new.node}. Put it back")
        elif new is not None:
            remedy = "Undo that, and add a field, or a table of another name, instead"
            self._refuse(old, f"would lose its stored rows, since {' and '.join(objections)}. {remedy}")
        elif old.origin is not None:
            self._refuse_removal(old)
        return None

    def _refuse_to_take_over(self, old: Entry[StreamSpec], new: Entry[StreamSpec] | None) -> None:
        membership, name = self._catalogue.membership, old.spec.name
        holder = membership and membership.holder_of(f"stream/{name}")
        if new is not None and new.node is None and holder and name not in self._discard:
            reason = f"{name} is on the node {holder}, and its rows cannot move here with it. Put it back"
            remedy = f"pass --discard {name} to begin it again with none"
            self._project.problems.error(
                self._project.place_of(f"table/{name}", f"stream/{name}"), f"{reason}; or {remedy}"
            )

    def _carry_table(self, old: AnyTable, new: AnyTable | None) -> None:
        if new is None and old.node is not None and old.node not in self._project.nodes:
            if self._has_base(old) and old.spec.name not in self._discard:
                reason = f"alone holds rows that retention has removed, and its node {old.node} has left the project"
                self._refuse(old, f"{reason}. Put the node back")
            return
        if (new or old).node is not None or old.identity == UNKNOWN:
            return
        if new is not None and self._continues(old, new):
            if isinstance(new.spec, TableSpec) and self._draft.inputs.is_whole_stream(new.spec) and self._has_base(old):
                if old.spec.name not in self._discard:
                    reason = (
                        "alone holds rows that retention has removed, which its joins and derived tables would lose"
                    )
                    self._refuse(old, f"{reason}. Leave its stream a limit, however large, such as retain-for = 36500d")
                return
            new.identity, new.created = old.identity, old.created
            new.revision = old.revision + (_rows_depend_on(old, self._old) != _rows_depend_on(new, self._draft.inputs))
            if not _keeps_fewer(old.spec, new.spec):
                return
        if not self._has_base(old) or old.spec.name in self._discard:
            return
        if new is not None:
            reason = "alone holds rows that retention has removed from its stream, and this edit would lose them"
            self._refuse(old, f"{reason}. Undo the edit, and add a table of another name instead")
        elif old.origin is not None:
            self._refuse_removal(old)

    def _has_base(self, table: AnyTable) -> bool:
        streams = self._catalogue.streams_of(table.spec)
        # If a stream goes, the refusal is that stream's.
        kept = [each for each in streams if self._identity_of(each.spec.name) == each.identity]
        return any(self._catalogue.has_base(each, table) for each in kept)

    def _continues(self, old: AnyTable, new: AnyTable) -> bool:
        """Whether a base snapshot of the one can be restored into the other."""
        before, after = self._catalogue.streams_of(old.spec), self._new.streams_of(new.spec)
        if not are_same_streams([each.identity for each in before], after):
            return False
        if not isinstance(old.spec, DerivedSpec) or not isinstance(new.spec, DerivedSpec):
            return getattr(old.spec, "key", None) == getattr(new.spec, "key", None)

        def meaning(table: AnyTable, inputs: Inputs) -> Any:
            settings, layout = _rows_depend_on(table, inputs)[0], inputs.compiled(table).relation.layout
            return settings, layout, table.spec.inputs

        only_gain = all({*one.spec.fields} <= {*other.spec.fields} for one, other in zip(before, after, strict=True))
        # A new field would take the place of an alias of its name, in WHERE or GROUP BY.
        aliases = {item.name for item in self._old.parse(old.spec.query).items if item.has_alias}
        had, has = (
            {field.name for each in streams for field in each.spec.schema().fields} for streams in (before, after)
        )
        return (
            only_gain
            and not aliases & (has - had)
            and bool(meaning(old, self._old) == meaning(new, self._draft.inputs))
        )

    def _identity_of(self, stream: str) -> str | None:
        return getattr(self._new.streams.get(stream), "identity", None)

    def _holds_rows(self, stream: Entry[StreamSpec]) -> bool:
        """A log that cannot be read may."""
        try:
            last = Segment(max(self._catalogue.stream_path(stream).glob("*.log")))
            return any(header.first_row or header.rows for header, _ in last.scan())
        except (Error, OSError, ValueError):
            return True

    def _refuse_removal(self, old: Entry[Any]) -> None:
        reason = f"has stored rows, and the project no longer defines it, as {old.origin} did"
        self._refuse(old, f"{reason}. Put it back, or use another data folder")

    def _refuse(self, old: Entry[Any], reason: str) -> None:
        name = old.spec.name
        text = f"{name} {reason}; or pass --discard {name} to delete them"
        self._project.problems.error(self._project.place_of(f"table/{name}", f"stream/{name}"), text)


def are_same_streams(identities: list[str], streams: list[Entry[StreamSpec]]) -> bool:
    """A table has taken nothing from a stream whose identity it did not know."""
    pairs = zip(identities, streams, strict=False)
    return len(identities) == len(streams) and all(had in (UNKNOWN, has.identity) for had, has in pairs)


def _rows_depend_on(table: AnyTable, inputs: Inputs) -> tuple[dict[str, Any], list[Any]]:
    settings = {name: value for name, value in table.spec.settings().items() if name not in _SERVING}
    if "sql" in settings:
        settings["sql"] = inputs.parse(settings["sql"])
    return settings, inputs.relations_for(table.spec)


def _keeps_fewer(old: TableSpec | DerivedSpec, new: TableSpec | DerivedSpec) -> bool:
    limits = ((old.keep_rows, new.keep_rows), (old.keep_for, new.keep_for))
    return any((after or math.inf) < (before or math.inf) for before, after in limits)
