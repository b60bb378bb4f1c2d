"""One <data-table> to a table's settings."""

from pathlib import Path
from typing import Any

from tickplant.project.files import FileError
from tickplant.project.liveview.schemas import imported_fields
from tickplant.project.model import Definition, Project
from tickplant.project.problems import Place
from tickplant.project.settings import FROM_LVCONF
from tickplant.tuples.errors import DefinitionError, NotFoundError, suggest
from tickplant.tuples.types import parse_field, quote_name

_LEAST_INTERVAL_MILLISECONDS = 5


class TableReader:
    def __init__(self, path: Path, element: Any, project: Project) -> None:
        self._path, self._element, self._project = path, element, project
        self._table = Definition("table", path.stem, {}, {(): Place(path, element.line)})
        self._own: dict[str, Any] = {"field_descriptions": {}}
        self._names: dict[str, None] = {}
        # Then what it lacks may only be misspelt, which has been reported.
        self._is_misspelt = path.stem in project.broken
        self._is_usable = True

    def read(self, spaces: dict[str, tuple[Path, Any]]) -> Definition | None:
        """What has an error is left out, so that the rest can be checked. None if that leaves no table."""
        element, settings = self._element, self._table.settings
        fields = self._read_fields()
        key = self._references(element.findall("primary-key/field"))
        if element.find("primary-key/field") is None:
            self._lack(element, 'the table needs a key; add <primary-key><field ref="NAME"/></primary-key>')
        settings["indices"] = []
        for index in element.iterfind("indices/index"):
            if columns := self._references(index.findall("field")):
                self._table.places["indices", len(settings["indices"])] = self._place(index)
                settings["indices"].append(columns)
        self._read_attributes(spaces)
        self._read_rules()
        for source in element.iterfind("data-sources/data-source/application"):
            self._note_application(source)
        if (aggregation := element.find("data-sources/data-source/aggregation")) is None:
            settings |= {"fields": fields, "key": key, "null_keeps_value": True}
        else:
            self._own["fields"] = fields
            self._read_aggregation(aggregation, key)
        settings[FROM_LVCONF] = self._own
        if fields and self._is_usable:
            return self._table
        self._project.broken.add(self._table.name)
        return None

    def _read_fields(self) -> list[str]:
        given: list[tuple[Any, str, str]] = []
        for child in self._element:
            if child.tag == "fields":
                given += [(each, each.get("name", ""), each.get("type", "")) for each in child.iterfind("field")]
            elif child.tag == "import-schema":
                given += [(child, *each) for each in self._import(child)]
        if not given and self._is_usable:
            self._is_usable = False
            self._lack(self._element, "the table has no fields; add <fields> or <import-schema>")
        fields = []
        for element, name, type_ in given:
            if element.tag == "field" and (description := element.get("description")):
                self._own["field_descriptions"][name] = description
            if not name or not type_:
                self._lack(element, 'a field has a name and a type, as in <field name="bid" type="double"/>')
                self._project.broken.add(name)
            elif name in self._names:
                self._error(element, f"two fields are named {name!r}; remove or rename one")
            else:
                try:
                    fields.append(str(parse_field(f"{quote_name(name)} {type_}")))
                    self._names[name] = None
                except DefinitionError as error:
                    self._error(element, f"{name}: {error}")
                    self._project.broken.add(name)
        return fields

    def _import(self, element: Any) -> list[tuple[str, str]]:
        try:
            return imported_fields(self._project.folder, element.get("from", ""), element.get("schema", ""))
        except FileError as error:
            self._project.problems.unreadable(error)
        except DefinitionError as error:
            self._error(element, str(error))
        self._is_usable = False
        return []

    def _references(self, elements: list[Any]) -> list[str]:
        """Empty unless all are fields, and each is named once."""
        names: list[str] = []
        for element in elements:
            if (name := element.get("ref")) is None:
                self._lack(element, 'name the field, as in <field ref="symbol"/>')
            elif name in names:
                self._error(element, f"{name} is named twice; remove one")
            elif name in self._names:
                names.append(name)
            elif self._is_usable and name not in self._project.broken:
                self._error(element, f"there is no field {name!r}{suggest(name, self._names)}")
        return names if len(names) == len(elements) else []

    def _read_attributes(self, spaces: dict[str, tuple[Path, Any]]) -> None:
        """The table's own come before those of its table space."""
        holders = [(self._path, self._element)]
        if (space := self._element.get("table-space-ref")) in spaces:
            holders.append(spaces[space])
        elif space and space not in self._project.broken:
            hint = suggest(space, spaces) or f"; define it in {space}.lvconf"
            self._error(self._element, f"there is no table space {space!r}{hint}")
        given = {name: (value, Place(path, each.line)) for path, each in holders[::-1] for name, value in each.items()}
        self._own["table_space"] = space or None
        texts = {name: value or None for name, (value, _) in given.items()}
        self._own |= {"short_description": texts.get("short-description"), "group": texts.get("group")}
        self._table.settings["description"] = texts.get("description")
        interval, place = given.get("publish-interval-millis", ("", self._table.place_of()))
        if (interval := interval.strip()).isdecimal() and len(interval) < 10:
            self._table.settings["publish_interval"] = max(int(interval), _LEAST_INTERVAL_MILLISECONDS) / 1000
        elif interval:
            self._project.problems.error(place, f"publish-interval-millis is a whole number; got {interval!r}")

    def _read_rules(self) -> None:
        for when in ("insert", "update"):
            inline = self._element.iterfind("fields/field")
            found = [(field.get("name"), rule) for field in inline for rule in field.iterfind(f"{when}-rule")]
            found += [(rule.get("field"), rule) for rule in self._element.iterfind(f"field-rules/rule/default/{when}")]
            for name, rule in found:
                rules = self._table.settings.setdefault(f"{when}_rules", {})
                if name in rules:
                    self._error(rule, f"{name} has two {when} rules; remove one")
                rules[name or ""] = (rule.text or "").strip()
                self._table.places.setdefault((f"{when}_rules",), self._place(rule))
                self._table.places[f"{when}_rules", name or ""] = self._place(rule)

    def _note_application(self, source: Any) -> None:
        modules = self._project.modules
        if (name := source.get("application-ref", "")) in modules:
            modules[name].tables.append(self._table.name)
        elif name not in self._project.broken:
            hint = suggest(name, modules) or f"; define it in {name}.lvconf"
            self._error(source, f"there is no application {name!r}{hint}")

    def _read_aggregation(self, aggregation: Any, key: list[str]) -> None:
        """It groups by the table's key, which comes from the source's columns of the same names."""
        projection, predicate = (
            aggregation.findtext(f"query/{each}", "").rstrip() for each in ("projection", "predicate")
        )
        if len(self._element.findall("data-sources/data-source/*")) > 1:
            self._error(aggregation, "an aggregation must be its table's only source; give each a table of its own")
        if not (is_whole := bool(projection and aggregation.get("table-ref"))):
            self._lack(aggregation, "an aggregation needs a table-ref, and a <query> with a <projection>")
        self._is_usable &= is_whole and bool(key)
        keys, source = ", ".join(map(_quoted, key)), _quoted(aggregation.get("table-ref", ""))
        where = f"WHERE\n{predicate}\n" if predicate else ""
        self._table.settings["query"] = f"SELECT {projection}\nFROM {source} {where}GROUP BY {keys}"
        self._table.places["query",] = self._place(next(aggregation.iterfind("query/projection"), aggregation))
        self._table.places["query", NotFoundError.__name__] = self._place(aggregation)

    def _place(self, element: Any) -> Place:
        return Place(self._path, element.line)

    def _error(self, element: Any, reason: str) -> None:
        self._project.problems.error(self._place(element), reason)

    def _lack(self, element: Any, reason: str) -> None:
        if not self._is_misspelt:
            self._error(element, reason)


def _quoted(name: str) -> str:
    """Always, since it may be a keyword."""
    return "`" + name.replace("`", "``") + "`"
