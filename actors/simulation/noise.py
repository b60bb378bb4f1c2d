"""Random numbers that are a function of a salt and a row's number.

With no state, any row can be drawn at any time: batching cannot change a value, and a restart needs only a row number.
"""

import hashlib
from typing import Any

import numpy as np

# A walk is the sum of smooth noise at these spacings, in rows. It wanders freely up to about the longest.
_OCTAVES = np.arange(0, 20, 2, dtype=np.uint64)[:, None]
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def salted(salt: int, name: object) -> int:
    return int.from_bytes(hashlib.blake2b(f"{salt}/{name}".encode(), digest_size=8).digest())


def bits(salt: Any, rows: Any) -> Any:
    """SplitMix64's output at those places."""
    mixed = rows.astype(np.uint64) * _GOLDEN + np.uint64(salt)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def fractions(salt: Any, rows: Any) -> Any:
    """From 0, and below 1."""
    return (bits(salt, rows) >> np.uint64(11)).astype(np.int64) * 2.0**-53


def integers(salt: int, rows: Any, low: int, high: int) -> Any:
    return (bits(salt, rows) % np.uint64(high - low + 1)).view(np.int64) + low


def walk(salt: int, rows: Any, paths: Any = 0) -> Any:
    """It starts at 0, and moves by about 0.5 a row. `paths` says which of several walks each row is on."""
    rows, total = rows.astype(np.uint64), np.zeros(len(rows))
    salts = bits(salt, np.atleast_1d(paths))
    # A few rows are drawn at all spacings at once, and many at one at a time, which stays in the cache.
    for octaves in [_OCTAVES] if len(rows) < 1000 else _OCTAVES[:, None]:
        knots, own = rows >> octaves, salts + octaves
        spacing = 2.0**octaves
        share = (rows - (knots << octaves)) / spacing
        before, after = (np.where(knot > 0, fractions(own, knot) - 0.5, 0) for knot in (knots, knots + np.uint64(1)))
        for layer in (before + (after - before) * share) * np.sqrt(spacing):
            total += layer
    return total
