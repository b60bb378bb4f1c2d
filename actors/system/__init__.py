"""The tables that a node keeps about itself."""
