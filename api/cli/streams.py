"""The commands that create, alter, describe and drop streams."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tickplant.cli.options import Format, OutputFormat, Url
from tickplant.cli.output import Printer
from tickplant.client.plant import connect
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import parse_fields

_LISTED = parse_fields("name string, kind string, key string, time string, fields string")
_SETTINGS = parse_fields("setting string, value string")
_OF_A_CLASS = "CLASS=FIELDS"

Name = Annotated[str, typer.Argument(metavar="NAME")]


def create_stream(
    name: Name,
    fields: Annotated[
        list[str] | None, typer.Option("--fields", metavar="FIELDS", help="Such as 'time timestamp, price decimal(4)'.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--classes", "--class", metavar=_OF_A_CLASS, help="In place of --fields; once for each class."),
    ] = None,
    key: Annotated[str, typer.Option(metavar="A,B", help="Rows are upserted and deleted by it.")] = "",
    time: Annotated[str | None, typer.Option(metavar="FIELD", help="For reading by time.")] = None,
    symbol: Annotated[str | None, typer.Option(metavar="FIELD", help="For reading by symbol.")] = None,
    instrument_type: Annotated[
        str | None, typer.Option(metavar="FIELD", help="It holds EQUITY, FX and the like.")
    ] = None,
    fsync: Annotated[bool, typer.Option(help="Whether a row is on disk before it is acknowledged.")] = True,
    retain_for: Annotated[str | None, typer.Option(metavar="SPAN", help="Such as 12h or 7d.")] = None,
    retain_bytes: Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 512MiB.")] = None,
    null_keeps_value: Annotated[bool, typer.Option(help="A null in an upsert keeps the stored value.")] = False,
    url: Url = None,
) -> None:
    """Create a stream. If it exists with the same definition, do nothing."""
    # Imported late, because the HOCON parser would slow every other command's start.
    from tickplant.project.conversion import convert

    with connect(url) as plant:
        plant.create_stream(
            name,
            _fields(fields) or None,
            classes=_by_class(classes, "--class") or None,
            key=key,
            time=time,
            symbol=symbol,
            instrument_type=instrument_type,
            fsync=fsync,
            retain_for=convert("retain_for", retain_for, float),
            retain_bytes=convert("retain_bytes", retain_bytes, int),
            null_keeps_value=null_keeps_value,
        )


def alter_stream(
    name: Name,
    add: Annotated[
        list[str] | None, typer.Option(metavar="FIELDS", help="For every class, such as 'venue string'.")
    ] = None,
    add_to: Annotated[list[str] | None, typer.Option(metavar=_OF_A_CLASS, help="Fields for one class.")] = None,
    widen: Annotated[list[str] | None, typer.Option(metavar="FIELDS", help="Such as 'size long'.")] = None,
    add_classes: Annotated[
        list[str] | None,
        typer.Option("--add-classes", "--add-class", metavar=_OF_A_CLASS, help="A new class."),
    ] = None,
    url: Url = None,
) -> None:
    """Add fields or classes to a stream in use, or widen its types. Each option may be repeated."""
    if not (add or add_to or widen or add_classes):
        raise DefinitionError("say what to change, with --add, --add-to, --widen or --add-class")
    if add and add_to:
        raise DefinitionError("--add is for every class and --add-to for one; use them in separate commands")
    with connect(url) as plant:
        plant.alter_stream(
            name,
            add=_fields(add) or _by_class(add_to, "--add-to"),
            widen=_fields(widen),
            add_classes=_by_class(add_classes, "--add-class"),
        )


def describe(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Default: list them all.")] = None,
    format_: OutputFormat = Format.TABLE,
    url: Url = None,
) -> None:
    """Print the definition of a table or stream."""
    with connect(url) as plant:
        found = plant.describe(name)
    if format_ is Format.JSONL:
        for each in found if name is None else [found]:
            print(json.dumps(each))
    elif name is None:
        Printer(format_, _LISTED).print({field.name: _as_text(each[field.name]) for field in _LISTED} for each in found)
    else:
        classes = {f"class {each}": fields for each, fields in found.pop("classes", {}).items()}
        given = {each.replace("_", "-"): value for each, value in found.items() if each != "created"} | classes
        texts = {setting: text for setting, value in given.items() if (text := _as_text(value))}
        Printer(format_, _SETTINGS).print({"setting": setting, "value": text} for setting, text in texts.items())


def drop(name: Name, url: Url = None) -> None:
    """Delete a stream with all its rows, a table with its own stream, or another actor that was made at run time."""
    with connect(url) as plant:
        plant.drop(name)


def _fields(given: list[str] | None) -> list[str]:
    return [str(field) for text in given or () for field in parse_fields(text)]


def _by_class(given: list[str] | None, option: str) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    for text in given or ():
        name, equals, fields = text.partition("=")
        if not equals:
            raise DefinitionError(f"{option} takes a class and its fields, as in 'Trade=price double'; got {text!r}")
        classes.setdefault(name.strip(), []).extend(_fields([fields]))
    return classes


def _as_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    return value if isinstance(value, str) else "" if value in (None, {}) else json.dumps(value)


COMMANDS: list[Callable[..., None]] = [create_stream, alter_stream, describe, drop]
