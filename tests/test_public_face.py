"""A program written against a release works in every later one, so the public face may grow and never shrink.

public_face.txt keeps it, as one promise on each line. `python -m tests.test_public_face` adds what is new.
"""

import dataclasses
import inspect
import re
from enum import Enum
from inspect import Parameter
from pathlib import Path

import pykka
import typer

import tickplant
from tickplant.cli.app import app
from tickplant.embedded import EmbeddedPlant

KEPT = Path(__file__).with_name("public_face.txt")
# Users get the other classes from calls, so their constructors are ours to change.
CONSTRUCTED = {"Port"}
# What constructors set, which only an instance would show.
SET_ON_INSTANCES = {
    "Actor": ["log", "name", "plant"],
    "Adapter": ["settings"],
    "AsyncPlant": ["url"],
    "AsyncReplaySession": ["user"],
    "EmbeddedPlant": ["http_url", "pid"],
    "Plant": ["url"],
    "ReplaySession": ["user"],
    "Result": ["stale"],
    "RowError": ["field", "reason", "row"],
    "TruncatedError": ["first_row", "position"],
}
PROTOCOLS = {"__aenter__", "__aiter__", "__enter__", "__iter__", "__len__"}


def call_promises(name, function):
    """That it can be called with what it needs today, and with each other argument."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    starred = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
    needed = [each.name for each in parameters if each.default is each.empty and each.kind not in starred]
    yield f"{'await ' * inspect.iscoroutinefunction(function)}{name}({', '.join(needed)})"
    for place, each in enumerate(parameters, 1):
        if each.kind in starred:
            yield f"{name} takes {starred[each.kind]}"
        else:
            default = "" if each.default is each.empty else f"={each.default!r}"
            yield f"{name} takes {each.name}{default}" + f" in place {place}" * (each.kind != each.KEYWORD_ONLY)


def class_promises(name, kind, public):
    bases = [base for base in kind.__mro__[1:] if base in public or base is pykka.Actor]
    yield f"class {name}"
    yield from (f"{name} is a {base.__module__.partition('.')[0]}.{base.__name__}" for base in bases)
    if name in CONSTRUCTED:
        yield from call_promises(name, kind)
    for attribute in SET_ON_INSTANCES.get(name, ()):
        if re.search(rf"self\.{attribute}\b", "".join(inspect.getsource(own.__init__) for own in constructing(kind))):
            yield f"{name}.{attribute}"
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for attribute in {*dir(kind), *fields}:
        member = getattr(kind, attribute, None)
        is_inherited = any(
            inspect.getattr_static(base, attribute, ...) is inspect.getattr_static(kind, attribute, None)
            for base in [*bases, Exception]
        )
        if is_inherited or (attribute.startswith("_") and attribute not in PROTOCOLS):
            continue
        if not inspect.isroutine(member) or attribute in PROTOCOLS:
            yield f"{name}.{attribute}"
        elif kind is tickplant.AsyncPlant and hasattr(member, "__wrapped__"):
            yield f"await {name}.{attribute}, as Plant.{member.__wrapped__.__name__}"
        else:
            yield from call_promises(f"{name}.{attribute}", member)


def constructing(kind):
    return [own for own in kind.__mro__ if own.__module__.startswith("tickplant") and "__init__" in vars(own)]


def command_promises(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    needed = [each.name.upper() if each in arguments else each.opts[0] for each in command.params if each.required]
    yield " ".join([name, *needed])
    for each in command.params:
        spellings = [*each.opts, *each.secondary_opts]
        if each in arguments:
            spellings = [f"{each.name.upper()} in place {arguments.index(each) + 1}"]
        yield from (f"{name} takes {spelling}" for spelling in spellings)
        if isinstance(each.default, Enum):
            yield from (f"{name} takes {spellings[0]} {choice.value}" for choice in type(each.default))
    for word, inner in getattr(command, "commands", {}).items():
        yield from command_promises(f"{name} {word}", inner)


def promises():
    public = {name: getattr(tickplant, name) for name in tickplant.__all__} | {"EmbeddedPlant": EmbeddedPlant}
    found = set(command_promises("tickplant", typer.main.get_command(app)))
    for name, each in public.items():
        found.update(
            class_promises(name, each, public.values()) if inspect.isclass(each) else call_promises(name, each)
        )
    return found


def test_the_public_face_is_the_one_that_is_kept():
    kept, found = set(KEPT.read_text().splitlines()), promises()
    assert not sorted(kept - found), "users' programs rely on these; put them back"
    assert not sorted(found - kept), "make these private, or document them and run `python -m tests.test_public_face`"


if __name__ == "__main__":
    lines = {*KEPT.read_text().splitlines(), *promises()}
    KEPT.write_text("".join(f"{line}\n" for line in sorted(lines, key=lambda line: line.removeprefix("await "))))
