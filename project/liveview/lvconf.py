"""A project's lvconf files, each of which defines one thing, named as the file is."""

from pathlib import Path
from typing import Any

from tickplant.project.files import FileError
from tickplant.project.liveview.grammar import check_grammar
from tickplant.project.liveview.tables import TableReader
from tickplant.project.model import Module, Project
from tickplant.project.problems import Place
from tickplant.project.xml import read_xml
from tickplant.tuples.errors import suggest

_ROOT = "liveview-configuration"


def read_lvconfs(paths: list[Path], project: Project) -> None:
    found = [(path, element) for path in paths if (element := _read(path, project)) is not None]
    spaces = {path.stem: (path, element) for path, element in found if element.tag == "table-space"}
    tables = [path.stem for path, element in found if element.tag == "data-table"]
    for path, element in found:
        place = Place(path, element.line)
        if element.tag in ("application", "publisher"):
            fed = [each for each in element.iterfind("tables/table") if _is_table(each, tables, path, project)]
            filename = element.get("filename") or element.get("module") or path.stem
            project.modules[path.stem] = Module(element.tag, place, filename, [each.get("table-ref") for each in fed])
        elif element.tag == "external-server-connection":
            project.problems.warn(place, _describe_connection(element))
    for path, element in found:
        if element.tag == "data-table" and (table := TableReader(path, element, project).read(spaces)) is not None:
            project.define(table)


def _read(path: Path, project: Project) -> Any:
    try:
        root: Any = read_xml(path)
    except FileError as error:
        project.problems.unreadable(error)
        project.broken.add(path.stem)
        return None
    for each in root.iter():
        each.tag = each.tag.rpartition("}")[2]
    if root.tag != _ROOT or len(root) != 1:
        reason = f"an lvconf file is <{_ROOT}> around one element, such as <data-table>; give each its own file"
        project.problems.error(Place(path, root.line), reason)
        project.broken.add(path.stem)
        return None
    if not check_grammar(root, path, project):
        project.broken.add(path.stem)
    if (name := root[0].get("id")) != path.stem:
        has = "has no id" if name is None else f"has the id {name!r}"
        rename = "" if name is None else f", or rename the file to {name}{path.suffix}"
        project.problems.error(
            Place(path, root[0].line), f'<{root[0].tag}> {has}, unlike its file; write id="{path.stem}"{rename}'
        )
        project.broken |= {name} - {None}
    return root[0]


def _is_table(reference: Any, tables: list[str], path: Path, project: Project) -> bool:
    if (name := reference.get("table-ref", "")) not in tables and name not in project.broken:
        project.problems.error(Place(path, reference.line), f"there is no table {name!r}{suggest(name, tables)}")
    return name in tables


def _describe_connection(element: Any) -> str:
    tables = [(each.text or "").strip() for each in element.iterfind("parameters/parameter[@key='Table']")]
    provider = element.get("table-provider-class")
    what = f"the Java table provider {provider}" if provider else f"a connection of type {element.get('type')}"
    return (
        f"{element.get('id')} is {what}, which cannot run here. It alone knows the columns of its tables"
        f"{f' ({names})' if (names := ', '.join(tables)) else ''}, so they do not exist. Define those that you need, "
        "and publish to them from an actor"
    )
