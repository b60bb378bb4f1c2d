"""Streams and tables checked against each other, before any of them is stored or run."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import asdict, replace
from typing import Any

from tickplant.node.compiler import Compiler
from tickplant.node.contents import UNKNOWN, Contents, Entry
from tickplant.node.inputs import Inputs
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.settings import STREAM_SETTINGS, check_names, split_table_settings
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec, blaming
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.tuples.errors import DefinitionError, Error, SettingError


class Draft:
    """Python's calls and a project's files both come this way. What raises an error adds nothing."""

    def __init__(self, contents: Contents, compiler: Compiler) -> None:
        self.contents = contents.copy()
        self.inputs = Inputs(self.contents, compiler)

    def duplicate(self) -> "Draft":
        """With entries of its own, which a revision may change."""
        draft = Draft(self.contents, self.inputs.compiler)
        kinds: list[dict[str, Any]] = [draft.contents.streams, draft.contents.tables, draft.contents.jobs]
        for named in kinds:
            named.update({name: copy(each) for name, each in named.items()})
        return draft

    def define_stream(self, name: str, settings: dict[str, Any], origin: str | None = None) -> None:
        _refuse_reserved(name)
        check_names("a stream", settings, STREAM_SETTINGS)
        if "fields" not in settings and "classes" not in settings:
            raise DefinitionError('give a stream its fields, such as ["time timestamp", "price double"]')
        self.add(Entry(StreamSpec(name, **settings), origin))

    def define_table(self, name: str, settings: dict[str, Any], origin: str | None = None) -> None:
        _refuse_reserved(name)
        of_stream, own = split_table_settings(settings)
        self.provide([str(own.get("stream"))])
        if "query" in own:
            self.add(Entry(self._derived(name, own), origin))
            return
        existing, owns_stream = self.contents.tables.get(name), bool(of_stream) and name not in self.contents.streams
        if of_stream:
            self.add(Entry(source := StreamSpec(name, **of_stream), origin))
        else:
            source = self.inputs.stream_for(str(own["stream"])).spec
        try:
            owns = owns_stream if existing is None else getattr(existing.spec, "owns_stream", False)
            table = TableSpec(name, **{"key": source.key, **own, "stream": source.name, "owns_stream": owns})
            self.add(Entry(table, origin))
        except Exception:
            if owns_stream:
                del self.contents.streams[name]
            raise

    def provide(self, names: Iterable[str]) -> None:
        """The system's own streams, and their tables, come into being when something first names them."""
        for name in [each for each in names if each in ALERT_TABLES]:
            stream, table = ALERT_TABLES[name]
            elsewhere: dict[str, Any] = (
                {"node": node, "identity": UNKNOWN} if (node := self.contents.system_node) else {}
            )
            self.contents.streams.setdefault(name, Entry(stream, **elsewhere))
            self.contents.tables.setdefault(name, Entry(table, **elsewhere))

    def add_all(
        self, entries: dict[str, Entry[Any]], refit: Callable[[Entry[Any]], Entry[Any]] = copy
    ) -> dict[str, Error]:
        """In any order. Returns, by actor, why each that does not fit was left out."""
        while True:
            errors: dict[str, Error] = {}
            for actor, entry in entries.items():
                try:
                    self.add(refit(entry))
                except Error as error:
                    errors[actor] = error
            if len(errors) in (0, len(entries)):
                return errors
            entries = {actor: entries[actor] for actor in errors}

    def add(self, entry: Entry[Any]) -> None:
        """Does nothing if the same is there already."""
        spec, streams, tables = entry.spec, self.contents.streams, self.contents.tables
        if spec.name in ALERT_TABLES:
            self.provide([spec.name])
            if entry.node is not None and self.contents.system_node is not None:
                (streams if isinstance(spec, StreamSpec) else tables)[spec.name] = entry
            return
        _refuse_reserved(spec.name)
        if isinstance(spec, StreamSpec):
            table = tables.get(spec.name)
            if table is not None and getattr(table.spec, "stream", None) != spec.name:
                raise DefinitionError(
                    f"{spec.name} is a table over {', '.join(table.spec.inputs)}; choose another name"
                )
            if _is_new(spec, streams.get(spec.name)):
                streams[spec.name] = entry
            return
        # Another node may have named the system's streams before this one has.
        self.provide(each.partition("/")[2] for each in spec.inputs)
        if spec.name in streams and getattr(spec, "stream", None) != spec.name:
            raise DefinitionError(f"{spec.name} is another stream's name; choose another")
        if isinstance(spec, TableSpec):
            self._check_fit(spec)
        if _is_new(spec, tables.get(spec.name)):
            self.inputs.compiled(entry)
            tables[spec.name] = entry

    def _check_fit(self, table: TableSpec) -> None:
        if table.stream not in self.contents.streams:
            raise self.inputs.unknown(table.stream)
        source = self.contents.streams[table.stream].spec
        if source.key and table.key != source.key:
            reason = f"the stream {source.name} has the key {', '.join(source.key)}, and so must its tables"
            raise SettingError(reason, "key")
        if table.keep_for is not None and source.time is None:
            raise SettingError("keep_for goes by the time field; name one with time=", "keep_for")
        with blaming("key"):
            replace(source.schema(), key=tuple(table.key))

    def _derived(self, name: str, settings: dict[str, Any]) -> DerivedSpec:
        query, existing = settings["query"], self.contents.tables.get(name)
        select = self.inputs.parse(query)
        self.provide(sources := [each.name for each in select.sources])
        # A query can name only what exists, so this is the one way to ask for a cycle.
        is_taken = existing or name in self.contents.streams
        if name in sources or (is_taken and any(name in self.contents.upstream_of(each) for each in sources)):
            raise DefinitionError(f"{name} cannot be made from itself: that is a cycle; choose another name")
        table = DerivedSpec(name, sources=sources, inputs=self.inputs.resolve(query), **settings)
        if existing and isinstance(existing.spec, DerivedSpec) and self.inputs.parse(existing.spec.query) == select:
            return replace(table, query=existing.spec.query, inputs=existing.spec.inputs)
        return table


def _refuse_reserved(name: str) -> None:
    if name in (*SYSTEM_TABLES, *ALERT_TABLES):
        raise DefinitionError(f"{name} is a system table's name; choose another")


def _is_new(wanted: StreamSpec | TableSpec | DerivedSpec, existing: Entry[Any] | None) -> bool:
    if existing is None:
        return True
    have, want = asdict(existing.spec), asdict(wanted)
    # Those that say what it is come first.
    for setting in sorted(have, key=lambda each: each not in ("stream", "query")):
        if have[setting] != want.get(setting):
            raise DefinitionError(
                f"{wanted.name} exists with {setting} = {have[setting]}, not {want.get(setting)}; "
                "drop it, or choose another name"
            )
    return False
