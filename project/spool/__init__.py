"""A spool's settings and its subscribers' files."""
