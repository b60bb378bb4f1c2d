"""Tables: each follows streams or other tables, and keeps queries over its rows live."""

from tickplant.actors.table.actor import TableActor
from tickplant.actors.table.adhoc import QueryActor

__all__ = ["QueryActor", "TableActor"]
