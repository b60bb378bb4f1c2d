"""A project's own actors, and the source files that they come from."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tickplant.project.files import read_bytes
from tickplant.tuples.errors import SettingError, suggest


@dataclass
class ActorSpec:
    """As `spawn` takes them. In a file the first is `class`."""

    actor_class: str
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    restart: str = "transient"
    reconnect_interval: float = 1
    hang_timeout: float = 10
    log_level: str | None = None

    def __post_init__(self) -> None:
        module, _, name = str(self.actor_class).partition(":")
        if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
            raise SettingError(f'class is "module:Class", in quotes; got {self.actor_class!r}', "class")
        if not isinstance(self.args, list):
            raise SettingError("args is a list, in [ ]", "args")
        if not isinstance(self.kwargs, dict):
            raise SettingError("kwargs is a block, in { }", "kwargs")


def search_path(folder: Path) -> list[str]:
    return [str(each.absolute()) for each in (folder, folder / "src/main/python") if each.is_dir()]


def fingerprint_of_class(actor_class: str, folder: Path) -> bytes:
    """Of the project's source files that it imports. They are checked as far as they can be without running them."""
    module, _, name = actor_class.partition(":")
    own, top = search_path(folder), module.partition(".")[0]
    sources = dict(_sources(module, own, set()))
    if module not in sources:
        if PathFinder.find_spec(top, own) or not (top in sys.modules or find_spec(top)):
            raise SettingError(f"there is no module {module}; put it in {folder}, or install it", "class")
    elif name.partition(".")[0] not in (names := _names_in(sources[module])) and "*" not in names:
        raise SettingError(f"{module} has no class {name}{suggest(name, names)}", "class")
    return hashlib.sha256("".join(ast.dump(sources[each]) for each in sorted(sources)).encode()).digest()


def _sources(module: str, folders: list[str], seen: set[str]) -> Iterator[tuple[str, ast.Module]]:
    """Its own and its packages', and those that they import, as far as all are in these folders."""
    path, parts = folders, module.split(".")
    for end in range(1, len(parts) + 1):
        # The bare name finds the same file, and a folder with no __init__.py would want its parent imported.
        if (spec := PathFinder.find_spec(parts[end - 1], path)) is None:
            return
        path = list(spec.submodule_search_locations or ())
        if (name := ".".join(parts[:end])) not in seen and str(spec.origin).endswith(".py"):
            seen.add(name)
            yield name, (tree := _parse(spec))
            for imported in _imports(tree, parts[: end if path else end - 1]):
                yield from _sources(imported, folders, seen)


def _parse(spec: ModuleSpec) -> ast.Module:
    try:
        return ast.parse(read_bytes(Path(str(spec.origin))))
    except (SyntaxError, ValueError, RecursionError) as error:
        line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise SettingError(f"{spec.origin}:{line} is not Python: {reason}", "class") from None


def _imports(tree: ast.Module, package: list[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join([*base, *filter(None, [node.module]), each.name]) for each in node.names)


def _names_in(tree: ast.Module) -> list[str]:
    """Classes first, and then whatever else could be one."""
    nodes = list(ast.walk(tree))
    names = [node.name for node in nodes if isinstance(node, ast.ClassDef)]
    names += [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
    return names + [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
