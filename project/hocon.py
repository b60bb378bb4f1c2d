"""A HOCON file as plain values, with the place of each."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import hocon
from hocon._internal.lexer.lexer import tokenize
from hocon._internal.parser.parser import parse_tokens

from tickplant.project.files import MAX_DEPTH, FileError, read_text
from tickplant.project.model import Project, Setting, nearest_place
from tickplant.project.problems import Place
from tickplant.project.variables import Variables, unset

# In characters, once substitutions are made. A few lines that each double the last would otherwise fill the memory.
_MAX_EXPANDED = 16 << 20
_WEIGHT_OF_A_VALUE = 64
_MAX_INCLUDED = 200
_TOO_DEEP = f"settings nest, or refer to each other, more than {MAX_DEPTH} deep"


@dataclass
class Document:
    values: dict[str, Any]
    places: dict[Setting, Place]
    # The settings at the top that others take values from.
    referred_to: set[str | int]

    def place_of(self, *setting: str | int) -> Place:
        return nearest_place(self.places, setting)

    def places_under(self, *setting: str) -> dict[Setting, Place]:
        size = len(setting)
        near = self._by_definition.get(setting[:2], {}) if size >= 2 else self.places
        below = {path[size:]: place for path, place in near.items() if path[:size] == setting}
        return {(): self.place_of(*setting)} | below

    @cached_property
    def _by_definition(self) -> dict[Setting, dict[Setting, Place]]:
        """By section and name, or each definition would look through them all."""
        found: dict[Setting, dict[Setting, Place]] = defaultdict(dict)
        for path, place in self.places.items():
            found[path[:2]][path] = place
        return found


def read_hocon(path: Path, project: Project, is_liveview: bool = False) -> Document | None:
    """None if it cannot be read, and then the project's problems say why."""
    variables, outline = Variables(is_liveview), _Outline(path)

    def read(name: str | Path) -> str:
        try:
            text = variables.mark(read_text(file := Path(name)), file)
        except FileError as error:
            # The library would pass over an included file that is missing.
            variables.faults.append(error)
            return ""
        try:
            _check_brackets(tokens := tokenize(text), file)
            outline.add_file(parse_tokens(tokens), file)
        except hocon.ParseError as error:
            hint = "; put text in quotes if it has punctuation" if "unexpected" in str(error) else ""
            raise FileError(f"this is not HOCON: {error} at column {error.col}{hint}", file, error.line) from None
        return text

    try:
        unresolved = hocon.parse(read(path), base_dir=str(path.parent), read_file=read, resolve_substitutions=False)
        variables.faults += outline.unset_variables()
        outline.check_expansion()
        values = {} if variables.faults else variables.fill(unresolved.resolve().to_object())
    except FileError as error:
        variables.faults.append(error)
    except hocon.ResolveError as error:
        variables.faults.append(FileError(str(error), Path(error.file or path), error.line or None))
    except (hocon.ConfigError, hocon.ParseError, RecursionError) as error:
        variables.faults.append(FileError(str(error) if isinstance(error, hocon.ConfigError) else _TOO_DEEP, path))
    except UnicodeError:
        variables.faults.append(FileError("a text in it, or a variable that it names, is not Unicode", path))
    # Nothing in a LiveView file is handed to an actor, or quoted in a message.
    project.problems.secrets |= set() if is_liveview else variables.secrets - {""}
    for fault in variables.faults:
        project.problems.unreadable(fault)
    for doubt in variables.doubts + outline.doubts:
        project.problems.warn(Place(doubt.path, doubt.line), doubt.reason)
    return None if variables.faults else Document(values, outline.places, outline.referred_to)


def _check_brackets(tokens: list[Any], file: Path) -> None:
    """The library takes one that closes nothing for the end of the file."""
    depth = 0
    for token in tokens:
        depth += (token.kind in ("lbrace", "lbracket")) - (token.kind in ("rbrace", "rbracket"))
        if depth < 0:
            raise FileError("this bracket closes nothing; remove it, or one before it", file, token.line)


class _Outline:
    """From the library's syntax tree, since the values that it gives have no lines."""

    def __init__(self, path: Path) -> None:
        self.places: dict[Setting, Place] = {(): Place(path)}
        self.referred_to: set[str | int] = set()
        self.doubts: list[FileError] = []
        self._files = 0
        self._required: dict[str, Place] = {}
        self._written_out: dict[tuple[Path, Setting], int] = {}
        # Where the files that have yet to be read are included, by their names.
        self._included_at: dict[str, Setting] = {}
        # Each value's setting, and its size or the setting that it refers to.
        self._values: list[tuple[Setting, int | Setting]] = []

    def add_file(self, root: Any, file: Path) -> None:
        if self._files > _MAX_INCLUDED:
            raise FileError(f"at most {_MAX_INCLUDED} files may be included", file)
        self._files += 1
        self._add(root, self._included_at.get(file.name, ()), file)

    def unset_variables(self) -> list[FileError]:
        """All of them, where the library would stop at the first."""
        defined = {part for setting in self.places for part in setting}
        missing = [name for name in self._required if name not in defined and name not in os.environ]
        return [FileError(unset(name), *self._required[name]) for name in missing]

    def check_expansion(self) -> None:
        under: dict[Setting, list[int]] = defaultdict(list)
        at: dict[Setting, list[int]] = defaultdict(list)
        for index, (setting, _) in enumerate(self._values):
            at[setting].append(index)
            for end in range(len(setting) + 1):
                under[setting[:end]].append(index)
        in_hand: set[int] = set()

        @cache
        def weight(index: int) -> int:
            setting, value = self._values[index]
            if isinstance(value, int) or index in in_hand:  # The library reports a cycle.
                return _WEIGHT_OF_A_VALUE + (value if isinstance(value, int) else 0)
            in_hand.add(index)
            parts = under[value] + [each for end in range(len(value)) for each in at[value[:end]]]
            # A setting that refers to itself means its earlier value.
            last = index if setting[: len(value)] == value else len(self._values)
            earlier = [each for each in parts if each < last]
            return _WEIGHT_OF_A_VALUE + sum(map(weight, earlier))

        total = 0
        for index, (setting, _) in enumerate(self._values):
            if (total := total + weight(index)) > _MAX_EXPANDED:
                place = self.places[setting]
                raise FileError(f"the settings come to over {_MAX_EXPANDED >> 20} MiB once substituted", *place)

    def _add_field(self, field: Any, setting: Setting, file: Path) -> None:
        self.places[setting] = Place(file, line := field.pos.line)
        if field.value.kind in ("scalar", "array") and not field.append and all(type(each) is str for each in setting):
            if earlier := self._written_out.get((file, setting)):
                self.doubts.append(FileError(f"this replaces the {setting[-1]} on line {earlier}", file, line))
            self._written_out[file, setting] = line
        self._add(field.value, setting, file)

    def _add(self, node: Any, setting: Setting, file: Path) -> None:
        if len(setting) > MAX_DEPTH:
            raise FileError(_TOO_DEEP, file, node.pos.line)
        if node.kind == "object":
            for field in node.fields:
                for end in range(1, len(field.key)):
                    self.places.setdefault((*setting, *field.key[:end]), Place(file, field.pos.line))
                if field.key:
                    self._add_field(field, (*setting, *field.key), file)
                else:
                    self._included_at[Path(field.value.path).name] = setting
        elif node.kind == "array":
            for index, item in enumerate(node.items):
                self.places[(*setting, index)] = Place(file, item.pos.line)
                self._add(item, (*setting, index), file)
        elif node.kind == "concat":
            for part in node.nodes:
                self._add(part, setting, file)
        elif node.kind == "subst":
            self._values.append((setting, tuple(each.text for each in node.segments)))
            self.referred_to.add(node.segments[0].text)
            if len(node.segments) == 1 and not node.optional and not node.list_suffix:
                self._required.setdefault(node.segments[0].text, Place(file, node.pos.line))
        else:
            self._values.append((setting, len(node.raw)))
