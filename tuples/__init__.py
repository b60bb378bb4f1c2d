"""Types, schemas and batches of rows, to and from Python values, frames, files and the wire."""
