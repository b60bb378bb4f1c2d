"""The limits on what a stream holds and a query gives. docs/limits.md lists them for users."""

MAX_FIELDS = 1024
MAX_CLASSES = 256
MAX_NAME_LENGTH = 128
MAX_TYPE_DEPTH = 16
MAX_ROW_BYTES = 8 << 20
MAX_BATCH_BYTES = 16 << 20
# Omitted columns take no bytes, so without this a tiny batch could claim billions of cells.
MAX_BATCH_CELLS = MAX_BATCH_BYTES // 8
MAX_CURSOR_BYTES = 64 << 10
MAX_PUBLISHERS = 10_000
MAX_PUBLISHERS_WITH_CURSOR = 1000
MAX_RESULT_ROWS = 50_000_000
MAX_COMPUTED_TEXT_BYTES = 1 << 20

# Large inputs and results are cut to about this size, which keeps one step of any actor near a millisecond.
PAGE_BYTES = 1 << 20
