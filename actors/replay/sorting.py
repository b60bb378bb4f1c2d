"""A record's rows, sorted into runs for the users that they name."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tickplant.client.feed_messages import pack_run
from tickplant.client.track import Rows
from tickplant.tuples.convert import to_dicts, to_values
from tickplant.tuples.encoding import page_end
from tickplant.tuples.schema import DELETED_COLUMN, Schema

# A replay reads whole runs, so this bounds what it reads in vain.
_LONGEST_RUN = 128


def runs_of(rows: Rows, schema: Schema, user_field: str) -> Iterator[tuple[str | None, int, bytes]]:
    """Each run's user, size and rows. Rows that name nobody are only counted."""
    fields = schema.fields
    names = [field.name for field in fields]
    if user_field not in names:
        yield None, rows.size, b""
        return
    columns, at, start = rows.decode(fields), names.index(user_field), 0
    while start < rows.size:
        # A small record can stand for a great deal of text.
        end = page_end(columns, start)
        page, start = columns if end - start == rows.size else [each.slice(start, end) for each in columns], end
        users = to_values(page[at], fields[at].type)
        messages: Any
        if schema.key:
            # Here a field that is left out is not null.
            messages = to_dicts(page, fields, True)
            messages = [each | {DELETED_COLUMN: True} for each in messages] if rows.is_delete else messages
        else:
            messages = zip(
                *(to_values(each, field.type) for each, field in zip(page, fields, strict=True)), strict=True
            )
        by_user: defaultdict[Any, list[Any]] = defaultdict(list)
        for user, message in zip(users, messages, strict=True):
            by_user[user].append(message)
        for user, theirs in by_user.items():
            name = None if user in (None, "") else str(user)
            for first in range(0, len(theirs), _LONGEST_RUN):
                run = theirs[first : first + _LONGEST_RUN]
                yield name, len(run), b"" if name is None else pack_run(None if schema.key else names, run)
