"""Readers of a LiveView project: its lvconf files, and its server files."""
