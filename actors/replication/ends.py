"""The two ends of a pair, and why the one may not be a copy of the other."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from tickplant.actors.replication.cursor import Cursor, producer_name, source_identity_in
from tickplant.client.standing import Standing
from tickplant.project.replication.spec import ReplicationSpec
from tickplant.transport.credentials import Address, credentials_for, read_credentials

PROMOTED = "the target has been promoted, and is a replica no longer. Drop this replication"
ANEW = "Replicate into a new target, or drop this one and start the pair again"


class End(NamedTuple):
    url: str
    stream: str

    def __str__(self) -> str:
        return f"{self.stream} at {self.url}"


def ends_of(spec: ReplicationSpec, source: str, target: str, own_url: str) -> tuple[End, End]:
    return (
        End(_address(own_url, spec.source_url, spec.source_key_file, spec.source_user, spec.source_password), source),
        End(_address(own_url, spec.target_url, spec.target_key_file, spec.target_user, spec.target_password), target),
    )


def _address(own_url: str, url: str | None, key_file: str | None, user: str | None, password: str | None) -> str:
    """At its own node it has the plant's rights, unless it is given a login. Another is never shown the plant's."""
    credentials = read_credentials(key_file, user, password)
    if url is not None or key_file is not None:
        return Address.of(url or own_url, credentials)
    return own_url if user is None else Address.of(own_url, replace(credentials, key=credentials_for(own_url).key))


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
