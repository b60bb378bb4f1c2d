"""The named schemas of EventFlow modules and interfaces, which `import-schema` refers to."""

from pathlib import Path
from typing import Any

from tickplant.project.files import FileError
from tickplant.project.xml import read_xml
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.limits import MAX_FIELDS, MAX_TYPE_DEPTH
from tickplant.tuples.types import quote_name

_FOLDERS = ("src/main/eventflow", "src/main/liveview", "")
_SUFFIXES = (".sbint", ".sbapp")
_MOST_NESTED_FIELDS = 16 * MAX_FIELDS


def imported_fields(folder: Path, module: str, name: str) -> list[tuple[str, str]]:
    """Each as a name and a type."""
    relative = [module] if module.endswith(_SUFFIXES) else [module.replace(".", "/") + each for each in _SUFFIXES]
    path = next((each for inside in _FOLDERS for file in relative if (each := folder / inside / file).is_file()), None)
    if path is None:
        raise DefinitionError(f"there is no {folder / _FOLDERS[0] / relative[0]}; copy it there, or list the fields")
    schemas = {each.get("name", ""): each for each in read_xml(path).iterfind("named-schemas/schema")}
    count = 0

    def named(name: str) -> Any:
        if name not in schemas:
            raise DefinitionError(f"{path.name} has no schema {name!r}{suggest(name, schemas)}")
        return schemas[name]

    def fields_of(schema: Any, depth: int) -> list[tuple[str, str]]:
        for child in schema:
            if child.tag != "field":
                raise FileError(f"<{child.tag}> in a schema is not understood; list its fields", path, child.line)
        return [(field.get("name", ""), type_of(field, depth)) for field in schema]

    def type_of(field: Any, depth: int) -> str:
        nonlocal count
        if depth > MAX_TYPE_DEPTH:
            raise FileError("the schema nests too deep, or holds itself", path, field.line)
        if (count := count + 1) > _MOST_NESTED_FIELDS:
            reason = f"a schema has at most {_MOST_NESTED_FIELDS:,} fields, nested ones included"
            raise FileError(reason, path, field.line)
        kind, element, inner = field.get("type", ""), field.find("element-type"), field.find("schema")
        if kind == "list" and element is not None:
            return f"list({type_of(element, depth + 1)})"
        if kind != "tuple":
            return str(kind)
        members = fields_of(named(field.get("value", "")) if inner is None else inner, depth + 1)
        return f"tuple({', '.join(f'{quote_name(name)} {type_}' for name, type_ in members)})"

    return fields_of(named(name), 0)
