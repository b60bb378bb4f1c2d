"""The elements and attributes of an lvconf file. Each is applied, or else is reported."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tickplant.project.model import Project
from tickplant.project.problems import Level, Place
from tickplant.project.xml import Element
from tickplant.tuples.errors import suggest

_TUNING = Level.NOTE, "it tunes LiveView's engine, and has no meaning here"
_NEEDS_EVENTFLOW = Level.WARNING, "it needs EventFlow, which cannot run here; use field rules, a query or an actor"
_SHARED = {"@group": None, "@publish-interval-millis": None, "@snapshot-parallelism": _TUNING}
_SHARED |= {"@snapshot-concurrency": _TUNING}
_PERSISTENCE = Level.NOTE, "every table here keeps its rows in the data folder, and has them again after a restart"
_REFERENCES = {"field": {"@ref": None}}
_MODULE = {"@id": None, "@filename": None, "@module": None, "parameters": (Level.NOTE, "they are the module's")}

# What may be inside each element: a map for a child that is read, None for an attribute that is, and otherwise how
# to report it. Attributes begin with @.
_GRAMMAR: dict[str, Any] = {
    "data-table": {
        **dict.fromkeys(["@id", "@description", "@short-description", "@table-space-ref"]),
        **_SHARED,
        "fields": {
            "field": {
                **dict.fromkeys(["@name", "@type", "@description"]),
                "@ignore-case": (Level.WARNING, "text is compared exactly; use lower() or ILIKE in queries"),
                "insert-rule": {},
                "update-rule": {},
            }
        },
        "import-schema": {"@from": None, "@schema": None},
        "primary-key": _REFERENCES,
        "indices": {"index": _REFERENCES},
        "field-rules": {
            "rule": {"@description": None, "default": {"insert": {"@field": None}, "update": {"@field": None}}}
        },
        "variables": (Level.WARNING, "rules here have no variables; write the expression out in each rule"),
        "data-sources": {
            "data-source": {
                "aggregation": {
                    "@table-ref": None,
                    "@conflate-data": (Level.NOTE, "changes are always netted by key"),
                    "query": {"projection": {}, "predicate": {}},
                },
                "application": {"@application-ref": None, "@output-stream": None},
                "transform": _NEEDS_EVENTFLOW,
            }
        },
        "preprocessor-chain": (
            Level.WARNING,
            "rows are stored as they are published; use field rules, or a table whose query has a JOIN",
        ),
        "persistence": _PERSISTENCE,
        "table-delete-rule": (
            Level.WARNING,
            "nothing trims the table; give it keep-for or keep-rows in tickplant.conf",
        ),
    },
    "table-space": {"@id": None, **_SHARED, "memory": _TUNING, "persistence": _PERSISTENCE},
    "application": _MODULE,
    "publisher": {**_MODULE, "tables": {"table": {"@table-ref": None}}},
    # Their readers report these.
    "external-server-connection": None,
    "jdbc-table": (Level.WARNING, "tickplant reads no database; publish its rows from an actor, or load a file"),
    "alert-table": (Level.WARNING, "LVAlerts has the same definition on every node"),
    "expr-macro": (Level.WARNING, "there are no macros here; write the expression out where it is used"),
}
_TEXTUAL = {"insert", "update"}
_SINGLE = ("primary-key", "query", "projection", "predicate")
# Passing over something in these could give wrong rows.
_STRICT = {"fields", "primary-key", "field-rules", "aggregation"}


def check_grammar(root: Element, path: Path, project: Project) -> bool:
    """False if the file has an error, so that what seems to be missing may only be misspelt."""
    is_sound, problems = True, project.problems

    def check(element: Any, allowed: dict[str, Any], is_strict: bool) -> None:
        nonlocal is_sound
        is_strict = is_strict or element.tag in _STRICT
        texts = [element.text, *(child.tail for child in element)] if allowed and element.tag not in _TEXTUAL else []
        if stray := "".join(filter(None, texts)).strip():
            problems.warn(Place(path, element.line), f"the text {stray!r:.40} in <{element.tag}> is not applied")
        elif element.tag in ("index", "data-source") and not len(element):
            problems.warn(Place(path, element.line), f"<{element.tag}> is empty, so it is not applied")
        for tag in _SINGLE:
            for second in element.findall(tag)[1:]:
                problems.error(Place(path, second.line), f"<{element.tag}> takes one <{tag}>; merge them")
        attributes = [(f"@{name}", element) for name in element.attrib if not name.startswith("{")]
        for name, holder in [*attributes, *((child.tag, child) for child in element)]:
            place, rule = Place(path, holder.line), allowed.get(name)
            what = f"the attribute {name[1:]}" if name[0] == "@" else f"<{name}>"
            if isinstance(rule, dict):
                check(holder, rule, is_strict)
            elif isinstance(rule, tuple) and not _says_nothing(name, holder):
                problems.add(place, rule[0], f"{what} is not applied: {rule[1]}")
            elif name not in allowed:
                alike = [each.lstrip("@") for each in allowed if (each[0] == "@") == (name[0] == "@")]
                is_fatal = is_strict or element is root or get_close_matches(name.lstrip("@").lower(), alike, 1, 0.7)
                hint = suggest(name.lstrip("@"), alike) or "; remove it"
                outcome = "" if is_fatal else ", so it is not applied"
                level = Level.ERROR if is_fatal else Level.WARNING
                problems.add(place, level, f"{what} is not known in <{element.tag}>{outcome}{hint}")
                is_sound = is_sound and not is_fatal
                project.broken |= (
                    {holder.get("name"), holder.get("id")} - {None} if is_fatal and holder is not element else set()
                )

    check(root, _GRAMMAR, False)
    return is_sound


def _says_nothing(name: str, element: Element) -> bool:
    """LiveView's editor leaves empty elements behind, and writes defaults out."""
    if name == "@ignore-case":
        return element.get("ignore-case", "").lower() == "false"
    return name[0] != "@" and not (len(element) or element.attrib or (element.text or "").strip())
