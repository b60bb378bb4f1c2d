"""What a request's address asks for."""

from collections.abc import Collection, Sequence
from typing import Any

from starlette.requests import Request

from tickplant.actors.gateway.refusals import RequestError
from tickplant.query.coercion import Untyped
from tickplant.tuples.errors import suggest


class Options:
    def __init__(self, request: Request, known: Collection[str]) -> None:
        """A misspelt `query` would otherwise give the whole table."""
        self._given, self._table = request.query_params, request.path_params["name"]
        self.params: dict[str, Any] = {}
        values: dict[str, list[str]] = {}
        for name, value in self._given.multi_items():
            values.setdefault(name, []).append(value)
        for name, listed in values.items():
            if name.startswith("$") and "query" in known:
                if "query" not in values:
                    raise RequestError(400, f"{name[:100]} filters nothing by itself; give a query that uses it")
                self.params[name[1:]] = Untyped(listed[0]) if len(listed) == 1 else list(map(Untyped, listed))
            elif name not in known:
                hint = suggest(name[:100], [*known, "$NAME"]) if known else ""
                raise RequestError(400, f"this route has no parameter {name!r}{hint}")
            elif len(listed) > 1:
                raise RequestError(400, f"{name} is given twice; remove one")

    @property
    def sql(self) -> str:
        return self._given.get("query", f"SELECT * FROM `{self._table.replace('`', '``')}`")

    @property
    def quote_numbers(self) -> bool:
        return self.flag("quote_numbers", False)

    def flag(self, name: str, default: bool) -> bool:
        return self.choice(name, ("true", "false"), str(default)) == "true"

    def choice(self, name: str, choices: Sequence[str], default: str) -> str:
        if (chosen := self._given.get(name, default).lower()) not in choices:
            raise RequestError(400, f"{name} is {' or '.join(choices)}; got {chosen!r}")
        return chosen
