"""The two ends of a pair, and why the one may not be a copy of the other."""

from __future__ import annotations

from typing import NamedTuple

from tickplant.actors.replication.cursor import Cursor, producer_name, source_identity_in
from tickplant.actors.replication.errands import Errands, Steps
from tickplant.client.standing import Standing
from tickplant.project.access import Right, User
from tickplant.project.replication.spec import ReplicationSpec
from tickplant.tuples.errors import AccessError

PROMOTED = "the target has been promoted, and is a replica no longer. Drop this replication"
ANEW = "Replicate into a new target, or drop this one and start the pair again"


class End(NamedTuple):
    url: str
    stream: str
    user: str | None
    password: str | None
    is_own: bool

    def __str__(self) -> str:
        return f"{self.stream} at {self.url}"

    def log_in(self, errands: Errands, right: Right | None) -> Steps[User | None]:
        """None if the node has no users. Whoever could define a replication need not log in to its own node."""
        if self.is_own and self.user is None:
            return None
        try:
            wire = yield from errands.call(self.url, "log_in", user=self.user, password=self.password)
        except AccessError as error:
            raise AccessError(f"cannot log in at {self.url}: {error}") from None
        user = None if wire is None else User(**wire)
        if right is not None:
            self.require(user, right)
        return user

    def require(self, user: User | None, right: Right) -> None:
        if user is not None and not user.may(right, self.stream):
            raise AccessError(f"{user.name} lacks the right {right} on {self}; give the user a role that has it")


def ends_of(spec: ReplicationSpec, source: str, target: str, own_url: str) -> tuple[End, End]:
    return (
        End(spec.source_url or own_url, source, spec.source_user, spec.source_password, spec.source_url is None),
        End(spec.target_url or own_url, target, spec.target_user, spec.target_password, spec.target_url is None),
    )


def objection(spec: ReplicationSpec, source: Standing, target: Standing) -> str | None:
    """Why this replication cannot go on filling the target."""
    if source.end.identity == target.end.identity:
        return "the target is its own source; choose another"
    if target.is_promoted:
        return PROMOTED
    # An empty stream would otherwise become a replica of its own copy, and then nobody could write to either.
    if source.replication and not source.is_promoted and source_identity_in(source.replication) == target.end.identity:
        return "the source is itself a replica of the target. Leave this stream out, or promote the source first"
    return misfit(spec, source, target)


def misfit(spec: ReplicationSpec, source: Standing, target: Standing) -> str | None:
    """Why the target is not the beginning of the copy that this replication makes."""
    if target.replication != producer_name(source.end.identity, spec):
        if not target.end.row:
            return None
        if target.replication is None:
            return f"the target holds rows of its own, which did not come from the source. {ANEW}"
        if source_identity_in(target.replication) != source.end.identity:
            return f"the source was dropped and created again, or is not the stream that the target copies. {ANEW}"
        return f"the target was filled under other instruments or another interval. Put those back. Or: {ANEW.lower()}"
    if target.cursor is not None and (row := Cursor.unpack(target.cursor).row) < source.first_row:
        return (
            f"retention has removed the source's rows {row} to {source.first_row - 1}, which were never copied. {ANEW}"
        )
    return None
