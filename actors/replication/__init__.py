"""Replication between nodes."""
