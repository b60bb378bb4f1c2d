"""Which rights each request to the node needs. What is not listed here, only the plant's own processes may ask."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tickplant.node.inputs import Inputs
from tickplant.project.access import EVERY_TABLE, Right, User, table_of
from tickplant.project.alerts.kinds import kind_of
from tickplant.project.alerts.rights import may_manage
from tickplant.project.alerts.spec import alert_spec
from tickplant.project.alerts.templates import BoundQuery
from tickplant.project.settings import FROM_LVCONF
from tickplant.project.specs import LATE_SUFFIX
from tickplant.transport.link import QUERIES
from tickplant.tuples.errors import AccessError

# It takes out of an answer what the user may not see.
Sieve = Callable[[Any], Any]


class Needs:
    """A name on which the user has no right is refused whether or not it exists."""

    def __init__(self, user: User, inputs: Inputs) -> None:
        self.user, self._inputs = user, inputs

    def check_conversation(self, conversation: str, target: str, hello: dict[str, Any]) -> None:
        """By the name that the client gave. The actor that this leads to checks the rights on its own name."""
        kind, _, name = target.partition("/")
        if conversation == "call":
            self.user.require(Right.ADMIN)
        elif conversation == "follow" and target == QUERIES:
            self.reading(hello["sql"])
        elif conversation == "follow" and kind in ("stream", "table"):
            self.user.require(Right.LIST if "standing" in hello else Right.READ, name)
        elif conversation == "append" and kind == "stream":
            self.user.require(Right.DELETE if self.user.may(Right.DELETE, name) else Right.PUBLISH, name)
        elif (conversation, kind) != ("follow", "feed"):
            raise AccessError(f"no role lets a user {conversation[:100]} {target[:200]}")

    def rights_on(self, actor: str) -> list[str]:
        """Only a reader whose query has been checked is sent to that query's process."""
        rights = [right.value for right in Right if self.user.may(right, table_of(actor))]
        return [*rights, Right.READ.value] if actor.startswith(f"{QUERIES}/") else rights

    def check_call(self, method: str, arguments: dict[str, Any]) -> Sieve | None:
        if method not in METHODS:
            raise AccessError(f"no role lets a user call {method!r:.100}, or the node is too old to know it")
        return METHODS[method](self, **arguments)

    def nothing(self, **_: Any) -> None:
        pass

    def everything(self, **_: Any) -> None:
        self.user.require(Right.ADMIN)

    def reading(self, sql: str, **_: Any) -> None:
        for name in self._names_in(sql):
            self.user.require(Right.READ, name)

    def controlling(self, name: str, **_: Any) -> None:
        self.user.require(Right.ADMIN, table_of(name))

    def dropping(self, name: str, **_: Any) -> None:
        if not self._may_manage_alert(name):
            self.user.require(Right.ADMIN, name if self._inputs.knows(name) else table_of(name))

    def defining_job(self, kind: str, name: str, settings: dict[str, Any], **_: Any) -> None:
        """A rule may do only what the user who defines it may."""
        is_anothers = (actor := f"alert/{name}") in self._inputs.contents.jobs and not self._may_manage_alert(actor)
        if kind != "alert" or self.user.may(Right.ADMIN) or is_anothers:
            return self.everything()
        self._require_somewhere(Right.ALERT)
        if (
            spec := alert_spec(name, {each: value for each, value in settings.items() if each != "node"})
        ).query is not None:
            self.reading(spec.query)
        for each in [EVERY_TABLE] if spec.query is None else self._names_in(spec.query):
            self.user.require(Right.ALERT, each)
        for action in spec.actions:
            if kind_of(action) == "publish":
                self._require_on_stream(Right.PUBLISH, action["publish"])
            elif kind_of(action) == "delete":
                self.reading(sql := BoundQuery(action["delete"]).sql)
                for each in self._names_in(sql):
                    self._require_on_stream(Right.DELETE, each)
            else:
                self.everything()
        return None

    def defining(self, name: str, settings: dict[str, Any], **_: Any) -> None:
        self.user.require(
            Right.ADMIN, name if isinstance(settings, dict) and FROM_LVCONF not in settings else EVERY_TABLE
        )
        if "query" in settings:
            self.reading(settings["query"])
        if "stream" in settings:
            self._require_on_stream(Right.READ, settings["stream"])

    def altering(self, name: str, **_: Any) -> None:
        self._require_on_stream(Right.ADMIN, name)

    def describing(self, name: str | None, **_: Any) -> Sieve | None:
        if name is None:
            return lambda described: [each for each in described if self.user.may(Right.LIST, each["name"])]
        # Every user may have messages in a feed, and needs their columns.
        feeds = [job.settings for job in self._inputs.contents.jobs.values() if job.kind == "feed"]
        if not any(settings and name == f"stream/{settings['stream']}" for settings in feeds):
            self.user.require(Right.LIST, name if "/" not in name else table_of(name))
        return None

    def listing_streams(self, **_: Any) -> Sieve:
        return lambda names: [each for each in names if self.user.may(Right.READ, each)]

    def listing_jobs(self, kind: str, **_: Any) -> Sieve | None:
        if kind == "alert":
            self._require_somewhere(Right.ALERT)
            return lambda rules: [each for each in rules if may_manage(self.user, each)]
        if kind != "feed":
            self.everything()
        return None

    def listing_actors(self, **_: Any) -> Sieve:
        self._require_somewhere(Right.ADMIN)
        return lambda rows: [
            row | {"error": row["error"] and self.user.censor(row["error"])}
            for row in rows
            if self.user.may(Right.ADMIN, table_of(row["name"]))
        ]

    def _names_in(self, sql: str) -> list[str]:
        """`T.late` is T's, unless that is the name of a table or stream of its own."""
        knows, names = self._inputs.knows, [each.name for each in self._inputs.parse(sql).sources]
        return [owner if knows(owner := name.removesuffix(LATE_SUFFIX)) and not knows(name) else name for name in names]

    def _may_manage_alert(self, actor: str) -> bool:
        job = self._inputs.contents.jobs.get(actor)
        return (
            job is not None and job.kind == "alert" and job.settings is not None and may_manage(self.user, job.settings)
        )

    def _require_somewhere(self, right: Right) -> None:
        if not self.user.rights.get(right):
            raise AccessError(f"{self.user.name} lacks the right to {right} on any table; a role can grant it")

    def _require_on_stream(self, right: Right, name: str) -> None:
        self.user.require(right, name)
        if (
            stream := getattr(getattr(self._inputs.contents.tables.get(name), "spec", None), "stream", None)
        ) is not None:
            self.user.require(right, stream)


# Each is given the call's arguments.
METHODS: dict[str, Callable[..., Sieve | None]] = {
    "ping": Needs.nothing,
    "describe": Needs.describing,
    "stream_names": Needs.listing_streams,
    "jobs": Needs.listing_jobs,
    "status": Needs.listing_actors,
    "create_job": Needs.defining_job,
    "drop": Needs.dropping,
    **dict.fromkeys(("route", "table_to_delete_from"), Needs.reading),
    **dict.fromkeys(("create_stream", "create_table"), Needs.defining),
    **dict.fromkeys(("alter_stream", "extend_stream"), Needs.altering),
    **dict.fromkeys(("state", "lookup", "start", "stop", "restart", "suspend", "set_log_level"), Needs.controlling),
    **dict.fromkeys(("spawn", "supervise", "reload", "replicate", "pairs", "verify"), Needs.everything),
}
