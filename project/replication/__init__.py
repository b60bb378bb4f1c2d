"""A replication's settings and files."""
