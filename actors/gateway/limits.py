"""The gateway's limits. docs/limits.md lists them for users."""

# Requests that are being answered, live queries and WebSockets included.
MAX_CLIENTS = 2000
MAX_LIVE_QUERIES = 256
MAX_SUBSCRIPTIONS = 10_000
# A write holds its rows in memory, so only this many that are not small go at once, and the rest wait.
MAX_LARGE_WRITES = 4
SMALL_WRITE_BYTES = 128 << 10
MAX_ROWS = 5_000_000
MAX_HEAD_BYTES = 256 << 10
MAX_BODY_BYTES = 16 << 20
MAX_SMALL_BODY_BYTES = 1 << 20
# What waits for all slow readers of live queries together, and as much again for those of snapshots.
MAX_HELD_BYTES = 512 << 20
# For a request's turn, for its headers, for its body, and for a reader of a snapshot to take the next page.
PATIENCE_SECONDS = 30.0

# One step of encoding, after which others have their turn.
PAGE_CELLS = 1 << 14
