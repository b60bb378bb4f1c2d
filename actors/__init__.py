"""The kinds of actor that a node runs."""
