"""A spool: it writes a source's changes to each subscriber's folders, in three bands."""
