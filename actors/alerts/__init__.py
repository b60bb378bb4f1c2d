"""An alert rule: it follows what its query reads, records each transition, and delivers the actions."""

from tickplant.actors.alerts.actor import AlertActor

__all__ = ["AlertActor"]
