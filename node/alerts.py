"""Alert rules as the node sees them: checked against its tables, and turned into actors."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgpack

from tickplant.node.contents import Contents, Job
from tickplant.node.draft import Draft
from tickplant.node.inputs import Inputs
from tickplant.project.alerts import checking
from tickplant.project.alerts.alerting import Alerting
from tickplant.project.alerts.kinds import MASK, Action, kind_of, masked, secrets_of
from tickplant.project.alerts.spec import alert_spec, in_action
from tickplant.project.alerts.tables import ALERT_TABLES, ALERTS, DELIVERIES
from tickplant.project.alerts.templates import BoundQuery, Values, check_template
from tickplant.project.specs import TableSpec, blaming
from tickplant.query.derived import DerivedEngine
from tickplant.query.layout import Layout, Relation
from tickplant.query.parsed import pack
from tickplant.query.planner import is_grouped
from tickplant.query.recipe import Recipe
from tickplant.query.syntax import Select
from tickplant.query.watching import only_enter
from tickplant.supervision.specs import ChildSpec
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import DefinitionError, Error, NotFoundError, QueryError, SettingError
from tickplant.tuples.types import STRING, Field, parse_fields

_ACTOR = "tickplant.actors.alerts:AlertActor"
# These change how a table serves its rows, and not the rows.
_NOT_FOR_A_COPY: dict[str, Any] = {"indices": [], "publish_interval": None}


class Alerts:
    def define(self, name: str, settings: dict[str, Any], draft: Draft, warnings: list[str] | None) -> Job:
        spec, inputs = alert_spec(name, settings), draft.inputs
        draft.provide(ALERT_TABLES)
        job = Job("alert", name, {setting: value for setting, value in asdict(spec).items() if setting != "name"})
        job.needs = [f"{kind}/{each}" for kind in ("stream", "table") for each in ALERT_TABLES]
        job.writes = [f"stream/{ALERTS}"] + [f"stream/{DELIVERIES}"] * bool(spec.actions)
        columns: tuple[Field, ...] = ()
        if spec.query is not None:
            try:
                layout = _layout(spec.query, inputs, once=spec.cron is not None)
            except (DefinitionError, NotFoundError, QueryError) as error:
                raise SettingError(str(error), "query") from None
            columns = layout.fields[: layout.visible]
            job.needs += (sources := [inputs.actor_named(each.name) for each in inputs.parse(spec.query).sources])
            job.woken_by = [] if spec.cron is not None else _streams_behind(sources, draft.contents)
        with blaming("message"):
            check_template(spec.message, checking.samples(columns, of_an_action=False))
        values = checking.samples(columns, of_an_action=True)
        for index, action in enumerate(spec.actions):
            try:
                _check_action(action, columns, values, inputs, job)
                _check_reach(action, values, draft.contents.alerting, warnings)
            except Error as error:
                raise in_action(index, error) from None
        _refuse_loop(job, draft.contents)
        return job

    def child(self, job: Job, inputs: Inputs, state_path: Path) -> ChildSpec:
        settings = job.settings or {}
        rule: dict[str, Any] = {"name": job.name, "identity": job.identity, "created": job.created}
        basis = [settings["enabled"], settings["cron"], settings["tz"]]
        columns: tuple[Field, ...] = ()
        if (query := settings["query"]) is not None:
            layout, select = _layout(query, inputs, once=settings["cron"] is not None), inputs.parse(query)
            rule |= {"layout": layout.to_wire(), "source": select.source.name}
            columns = layout.fields[: layout.visible]
        if query is not None and settings["cron"] is None:
            rule |= _following(query, layout, inputs)
            # Which rows are events may change without losing the rule's place in their stream.
            basis += [rule["inputs"][0][1]] if rule["only_enter"] else _basis_of_state(query, rule, layout, inputs)
        actions = [_as_delivered(each, columns, inputs) for each in settings["actions"]]
        rule |= {"settings": settings | {"actions": actions}, "basis": hashlib.sha256(msgpack.packb(basis)).hexdigest()}
        alerting = _part_for(actions, inputs.contents.alerting)
        arguments = pack_value([[rule, asdict(alerting), str(state_path)], {}])
        secrets = {each for each in inputs.contents.secrets if each.encode() in arguments}
        secrets |= {each for action in actions for each in secrets_of(action)}
        return ChildSpec(_ACTOR, arguments, reconnect_interval=0.25, secrets=sorted(secrets))

    def shown(self, job: Job, secrets: set[str]) -> dict[str, Any]:
        assert job.settings is not None
        settings = job.settings | {"actions": list(map(masked, job.settings["actions"]))}
        return dict(_without(secrets if job.origin is not None else set(), settings))


def _without(secrets: set[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without(secrets, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_without(secrets, each) for each in value]
    for secret in sorted(secrets, key=len, reverse=True) if isinstance(value, str) else ():
        value = value.replace(secret, MASK)
    return value


def _layout(sql: str, inputs: Inputs, parameters: dict[str, Any] | None = None, *, once: bool) -> Layout:
    relations = [inputs.relation(each) for each in inputs.resolve(sql)]
    select = inputs.parse(sql)
    # In a snapshot FOR goes by a table's own times of writing, and changes no column.
    recipe = Recipe(
        sql, relations, parameters or {}, once=once, parsed=pack(replace(select, hold=None) if once else select)
    )
    return DerivedEngine(recipe, 0).table.layout


def _following(query: str, layout: Layout, inputs: Inputs) -> dict[str, Any]:
    actors, select = inputs.resolve(query), inputs.parse(query)
    relations, entry, table = [inputs.relation(each) for each in actors], inputs.contents.find(actors[0]), None
    if len(actors) == 1 and entry is not None and isinstance(entry.spec, TableSpec):
        settings = inputs.compiled(entry).settings | _NOT_FOR_A_COPY
        table = {"actor": actors[0], "identity": entry.identity, "settings": settings}
        actors, relations = entry.spec.inputs, inputs.relations_for(entry.spec)
    return {
        "inputs": inputs.to_wire(actors, relations),
        "table": table,
        "parsed": pack(select),
        "key_names": _key_names(select, layout, relations[0].layout),
        "only_enter": table is None and only_enter(Recipe(query, relations)),
        "takes_history": select.source.name in inputs.contents.tables,
    }


def _basis_of_state(query: str, rule: dict[str, Any], result: Layout, inputs: Inputs) -> list[Any]:
    """A rule that holds a copy of a table goes on through a change of fields, unless that changes what it means."""
    _, identity, wire = rule["inputs"][0]
    source = Relation.from_wire(wire)
    if len(rule["inputs"]) > 1 or not source.is_stream or (rule["table"] is None and source.is_append_only):
        return [query, rule["inputs"], rule["table"]]
    # A new field takes the place of an alias of its name.
    aliases = {item.name for item in inputs.parse(query).items if item.has_alias}
    hidden = sorted(aliases & {field.name for field in source.layout.fields})
    return [query, identity, rule["table"], list(map(str, result.key_fields)), hidden]


def _key_names(select: Select, result: Layout, source: Layout) -> list[str]:
    """They all differ, since an alert is known by its key as a JSON object."""
    if is_grouped(select) and not select.group_by and not select.is_distinct:
        return []
    names = [each.name for each in (result if is_grouped(select) else source).key_fields]
    if len(select.group_by) == len(names):
        terms = [each.value if each.kind in ("column", "field") else "" for each in select.group_by]
        names = [name or term for name, term in zip(names, terms, strict=True)]
    numbered = [f"key {at + 1}" for at in range(len(names))]
    names = [name or number for name, number in zip(names, numbered, strict=True)]
    return names if len(set(names)) == len(names) else numbered


def _check_action(action: Action, columns: tuple[Field, ...], values: Values, inputs: Inputs, job: Job) -> None:
    checking.check_templates(action, values)
    if kind_of(action) == "publish":
        stream = inputs.stream_to_write(action["publish"]).spec
        checking.check_row(checking.row_templates(action, columns, stream), values, stream)
        job.needs.append(inputs.actor_named(action["publish"]))
        job.writes.append(f"stream/{stream.name}")
    elif kind_of(action) == "delete":
        query = BoundQuery(action["delete"])
        job.needs.append(f"table/{inputs.table_to_delete_from(query.sql)['name']}")
        checking.check_delete(query, values, lambda sql, parameters: _layout(sql, inputs, parameters, once=True))


def _check_reach(action: Action, values: Values, alerting: Alerting, warnings: list[str] | None) -> None:
    try:
        checking.check_reach(action, values, alerting)
    except DefinitionError as error:
        if warnings is None:
            raise
        warnings.append(f"its deliveries by {kind_of(action)} will fail: {error}")


def _as_delivered(action: Action, columns: tuple[Field, ...], inputs: Inputs) -> Action:
    if kind_of(action) != "publish":
        return action
    stream = inputs.stream_for(action["publish"]).spec
    row = checking.row_templates(action, columns, stream)
    texts = [each.name for each in parse_fields(stream.fields) if each.type == STRING and each.name in row]
    return action | {"row": row, "text_fields": texts}


def _part_for(actions: list[Action], whole: Alerting) -> Alerting:
    """So that a rule is handed no secret that it does not need, and is not restarted for another's sake."""
    kinds, named = set(map(kind_of, actions)), {each.get("command") for each in actions}
    commands = {name: each for name, each in whole.commands.items() if name in named}
    hosts = whole.webhook_hosts if "webhook" in kinds else []
    return Alerting(hosts, commands, whole.mail if "email" in kinds else None, whole.folder if commands else None)


def _streams_behind(actors: list[str], contents: Contents) -> list[str]:
    tables = [each.partition("/")[2] for each in actors if each.startswith("table/")]
    roots = {root for each in tables for root in contents.roots_of(each)}
    return sorted(roots | {each for each in actors if each.startswith("stream/")})


def _refuse_loop(job: Job, contents: Contents) -> None:
    others = [each for each in contents.jobs.values() if each.actor != job.actor]
    paths = {stream: [stream] for stream in job.writes}
    for stream in (waiting := list(paths)):
        if stream in job.woken_by:
            path = ", which feeds ".join(each.removeprefix("stream/") for each in paths[stream])
            raise SettingError(
                f"the rule writes to {path}, which its query reads, so it could set itself off for ever; "
                "write to another table, or give it a cron schedule",
                "actions" if paths[stream][0] != f"stream/{ALERTS}" else "query",
            )
        for other in [each for each in others if stream in each.woken_by]:
            waiting += (new := [each for each in other.writes if each not in paths])
            paths |= {each: [*paths[stream], other.actor, each] for each in new}
