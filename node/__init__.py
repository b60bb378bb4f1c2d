"""The node: one process that keeps the catalogue, supervises the actors, and tells clients where they are."""
