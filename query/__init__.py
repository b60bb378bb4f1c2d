"""The query language, its planner, and tables that keep queries live. Nothing here knows of sockets."""
