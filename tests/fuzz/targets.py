"""Each target takes a case and a scratch folder, and must return. It lets our own errors pass where they may come."""

from collections.abc import Callable
from typing import NamedTuple

from tests.fuzz import markets, streams, tables


class Target(NamedTuple):
    run: Callable
    seeds: Callable
    words: Callable = tuple


TARGETS = {
    "wire": Target(streams.wire, streams.wire_seeds),
    "batches": Target(streams.batches, streams.batch_seeds),
    "runs": Target(streams.runs, streams.run_seeds),
    "records": Target(streams.records, streams.record_seeds),
    "saved": Target(tables.saved, tables.saved_seeds),
    "queries": Target(tables.queries, tables.query_seeds, tables.query_words),
    "trees": Target(tables.trees, tables.tree_seeds),
    "symbols": Target(markets.symbols, markets.symbol_seeds, markets.symbol_words),
    "fix": Target(markets.fix, markets.fix_seeds, markets.fix_words),
    "lines": Target(streams.lines, streams.line_seeds),
}
