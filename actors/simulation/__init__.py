"""Feed simulation: files, streams and synthetic rows, played into a table at a chosen pace."""
