"""The system tables: a node's description of itself, made from its actors' reports."""

from tickplant.actors.system.actor import SystemTableActor

__all__ = ["SystemTableActor"]
