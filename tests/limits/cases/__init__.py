"""Importing these registers their cases. Each runs in an empty folder of its own."""

from tests.limits.cases import actors, adapters, alerts, delivery, files, gateway, projects, queries, streams

__all__ = ["actors", "adapters", "alerts", "delivery", "files", "gateway", "projects", "queries", "streams"]
