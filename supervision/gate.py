"""An actor's check of each hello. It holds a client to what the node's ticket allows, whatever the client claims."""

import hmac
from typing import Any

from tickplant.project.access import Right, lacking
from tickplant.transport.guard import LOCK, OWNER_END, RESERVED, TOKEN_BYTES, Leave, is_replication
from tickplant.transport.server import Session
from tickplant.transport.tickets import Terms, Ticket
from tickplant.tuples.errors import AccessError
from tickplant.tuples.limits import MAX_NAME_LENGTH

# What a reader may ask of each kind of actor. The rest is for the plant's own tables, and can show other tables' rows.
_OF_A_QUERY = {"credit", "sql", "parsed", "params", "once", "max_rows", "ticket", "timeout", "allow_stale"}
_READING = {
    "stream": {"credit", "start", "from_time", "until_time", "symbols", "symbol_field", "once", "incidents"},
    "table": _OF_A_QUERY,
    "query": _OF_A_QUERY,
    "feed": {"credit", "user", "owner", "start", "resume", "replay"},
}
# So named are the producers of the plant's own actors.
_PLANTS_OWN = (RESERVED, "adapter/", "alert/")


def admit(terms: Terms, actor: str, session: Session, hello: dict[str, Any]) -> bool:
    """False if the client must ask the node for a ticket. It may rewrite the hello."""
    hello.pop("leave", None)
    if terms.is_member(session.proof):
        session.is_member = True
        if session.conversation == "append" and hello.get("producer") != LOCK:
            hello["instance"] += OWNER_END
        return True
    if terms.is_open_to_all:
        return True
    ticket = terms.read(session.proof.get("ticket"))
    if ticket is None or (ticket.path, ticket.conversation) != (session.target, session.conversation):
        return False
    if session.key not in (None, ticket.visitor.key):
        return False
    session.visitor = ticket.visitor
    if user := ticket.visitor.user:
        session.who = f"{user}@{session.who}"
        {"follow": _check_reader, "append": _check_writer}.get(session.conversation, _check_caller)(
            ticket, actor, hello
        )
    return True


def _check_caller(ticket: Ticket, actor: str, hello: dict[str, Any]) -> None:
    _require(ticket, Right.ADMIN, actor)


def _check_reader(ticket: Ticket, actor: str, hello: dict[str, Any]) -> None:
    kind = actor.partition("/")[0]
    if kind == "stream" and hello.keys() == {"credit", "standing"}:
        _require(ticket, Right.LIST, actor)
    elif surplus := hello.keys() - _READING.get(kind, set()):
        raise AccessError(f"only the plant's own actors may ask {actor} for {min(map(str, surplus))[:100]!r}")
    elif kind != "feed":
        _require(ticket, Right.READ, actor)
        if Right.ADMIN not in ticket.rights:
            # Only the parser keeps a query within the limits, so a tree that a client has had in hand is not trusted.
            hello.pop("parsed", None)
    elif hello.get("user") != ticket.visitor.user and Right.ADMIN not in ticket.rights:
        raise AccessError(f"{ticket.visitor.user} may replay only their own messages; log in as the session's user")


def _check_writer(ticket: Ticket, actor: str, hello: dict[str, Any]) -> None:
    """Readers can see producers' names and a lock's token, so each is tied to its user here."""
    name, user, is_admin = hello["producer"], ticket.visitor.user, Right.ADMIN in ticket.rights
    if is_replication(name):
        _require(ticket, Right.DELETE, actor)
    is_plants = isinstance(name, str) and name.startswith(_PLANTS_OWN) and name != LOCK and not is_replication(name)
    # A high generation would keep the name from its owner for good.
    if is_plants or hello["generation"] != 0:
        _require(ticket, Right.ADMIN, actor)
    elif isinstance(name, str) or Right.DELETE not in ticket.rights:
        _require(ticket, Right.PUBLISH, actor)
    if isinstance(name, bytes):
        hello["producer"] = hmac.digest(user.encode(), name, "sha256")[:TOKEN_BYTES]
    for entry in ("instance", "lock"):
        if (token := hello.get(entry)) is not None:
            owned = token[:TOKEN_BYTES].ljust(TOKEN_BYTES) + user.encode() + OWNER_END + token[TOKEN_BYTES:]
            hello[entry] = owned[:MAX_NAME_LENGTH]
    if (placement := hello.get("placement")) is not None:
        hello["placement"] = [f"{user}:{placement[0]}"[:MAX_NAME_LENGTH], placement[1]]
    hello["leave"] = Leave(
        user, actor.partition("/")[2], Right.PUBLISH in ticket.rights, Right.DELETE in ticket.rights, is_admin
    )


def _require(ticket: Ticket, right: Right, actor: str) -> None:
    if right not in ticket.rights:
        raise lacking(ticket.visitor.user, right, actor.partition("/")[2])
