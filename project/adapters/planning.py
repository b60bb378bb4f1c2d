"""Type-checks an adapter's settings and ports before it starts, naming every fault."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tickplant.project.adapters.ports import ERRORS, STANDARD, Port, differences
from tickplant.project.adapters.settings import read_settings
from tickplant.project.model import Setting
from tickplant.project.specs import StreamSpec
from tickplant.tuples.errors import Error, SettingError, suggest
from tickplant.tuples.types import Field, parse_fields

_STANDARD_BYTES = 64 << 20


@dataclass
class Plan:
    """Plain data, since a user's class is looked at in another process."""

    # By port, the name of its stream or table.
    streams: dict[str, str] = field(default_factory=dict)
    # By name, the settings of the streams that the project does not define.
    to_make: dict[str, dict[str, Any]] = field(default_factory=dict)
    errors: list[tuple[Setting, str]] = field(default_factory=list)
    warnings: list[tuple[Setting, str]] = field(default_factory=list)


def plan_adapter(
    kind: Any, name: str, given: dict[str, Any], chosen: dict[str, Any], known: dict[str, list[str]], folder: Path
) -> Plan:
    """`chosen` is its `ports` setting, and `known` the fields of each stream or table that takes rows."""
    settings, errors = read_settings(kind.Settings, given, folder)
    plan = Plan(errors=[(each.setting, str(each)) for each in errors])
    try:
        inputs, outputs = kind.ports(settings)
    except AttributeError:
        if errors:  # Its ports depend on its settings.
            return plan
        raise
    ports: dict[str, Port] = {**inputs, **STANDARD, **outputs}
    by_lower_case, written_as = {each.lower(): each for each in ports}, {}
    for written in chosen:
        if written.lower() not in by_lower_case:
            plan.errors.append((("ports", written), f"there is no port {written!r}{suggest(written, ports)}"))
        written_as[by_lower_case.get(written.lower())] = written
    fields: dict[str, tuple[Field, ...]] = {}
    for port_name, port in ports.items():
        setting = ("ports", written_as[port_name]) if port_name in written_as else ()
        stream = chosen[setting[1]] if setting else f"{name}.{port_name}"
        try:
            if stream in ("off", False):
                if port_name != ERRORS:
                    raise SettingError(f"only {ERRORS} can be off")
                continue
            plan.streams[port_name] = stream = str(stream)
            if stream not in known:
                plan.to_make[stream] = _new_stream(stream, port_name, port, known if setting else {})
                known = known | {stream: plan.to_make[stream]["fields"]}
            fields[port_name] = parse_fields(known[stream])
            if not port.is_open and port.fields is not None:
                faults, unexpected = differences(parse_fields(port.fields), fields[port_name])
                if unexpected and port_name not in inputs and not faults:
                    plan.warnings.append((setting, f"in {stream}, {', and '.join(unexpected)}; it is left out of rows"))
                elif faults or unexpected:
                    raise SettingError(f"in {stream}, {'; '.join(faults + unexpected)}")
        except Error as error:
            plan.errors.append((setting, f"the port {port_name}: {error}"))
    if not plan.errors:
        try:
            plan.warnings += [((), each) for each in kind.check(settings, fields) or ()]
        except (Error, ValueError) as error:
            plan.errors.append((getattr(error, "setting", ()), str(error)))
    return plan


def _new_stream(stream: str, port_name: str, port: Port, others: dict[str, list[str]]) -> dict[str, Any]:
    hint = suggest(stream, others)
    if port.fields is None or any(_is_a_slip(stream, each) for each in others):
        raise SettingError(f"there is no table or stream {stream!r}{hint or '; define it, with the fields you want'}")
    spec = StreamSpec(stream, port.fields, port.key, port.time, port.symbol)  # type: ignore[arg-type]
    settings = {"fields": spec.fields, "key": spec.key, "time": spec.time, "symbol": spec.symbol}
    return settings | {"retain_bytes": _STANDARD_BYTES if port_name in STANDARD else None}


def _is_a_slip(name: str, other: str) -> bool:
    """In its case, in the order of its letters, or by a plural."""
    return sorted(name.lower().rstrip("s")) == sorted(other.lower().rstrip("s"))
