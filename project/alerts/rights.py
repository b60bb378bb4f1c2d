"""Which alert rules are a user's to see, replace and remove."""

from typing import Any

from tickplant.project.access import EVERY_TABLE, Right, User
from tickplant.project.alerts.kinds import Action, kind_of
from tickplant.project.alerts.templates import BoundQuery
from tickplant.query.parsed import select_of
from tickplant.tuples.errors import QueryError


def may_manage(user: User, rule: dict[str, Any]) -> bool:
    if user.may(Right.ALERT) and user.may(Right.LIST):
        return True
    touched = [name for action in rule["actions"] for name in _touched_by(action)]
    may_watch = all(user.may(Right.ALERT, each) for each in _sources(rule["query"]))
    return may_watch and all(user.may(Right.LIST, each) for each in touched)


def _touched_by(action: Action) -> list[str]:
    if kind_of(action) == "delete":
        return _sources(BoundQuery(action["delete"]).sql)
    return [action["publish"]] if kind_of(action) == "publish" else []


def _sources(sql: str | None) -> list[str]:
    """A query that is shown with a secret masked may no longer parse."""
    try:
        return [EVERY_TABLE] if sql is None else [each.name for each in select_of(sql).sources]
    except QueryError:
        return [EVERY_TABLE]
