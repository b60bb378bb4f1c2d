"""Tables: each follows streams or other tables, and keeps queries over its rows live."""

from tickplant.actors.table.actor import DerivedTableActor, TableActor
from tickplant.actors.table.adhoc import QueryActor

__all__ = ["DerivedTableActor", "QueryActor", "TableActor"]
