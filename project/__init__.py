"""Typed definitions of streams and tables, checked the same way wherever they come from."""
