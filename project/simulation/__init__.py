"""What a feed simulation plays, from its settings or an .sbfs file."""
