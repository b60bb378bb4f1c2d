"""A case is a number, which picks a variant of its target, and some parts. Mutations keep that shape.

A part that is msgpack is mostly changed as a tree, and text by the word, so that many cases get past the first check.
"""

import re
from contextlib import suppress

import msgpack

MOST_PARTS = 12
_EDGES = [
    0,
    1,
    2,
    3,
    127,
    128,
    255,
    256,
    65535,
    65536,
    10**18,
    *(2**bits - less for bits in (31, 32, 63) for less in (0, 1)),
]
_ODD = [
    *_EDGES,
    2**64 - 1,
    -1,
    -(2**31),
    -(2**63),
    None,
    True,
    False,
    1.0,
    float("nan"),
    float("inf"),
    "",
    "x",
    b"",
    b"x",
    [],
    {},
]
_WORD = re.compile(rb"'[^']*'|[\w.]+|.", re.DOTALL)


def mutated(case, rng, words=(), mutate_bytes=None):
    variant, parts = case[0], list(case[1])
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, roll = rng.randrange(len(parts)), rng.random()
        if roll < 0.03:
            variant = rng.randrange(256)
        elif roll < 0.07 and len(parts) < MOST_PARTS:
            parts.insert(rng.randrange(len(parts) + 1), parts[at])
        elif roll < 0.1 and len(parts) > 1:
            del parts[at]
        elif words and roll < 0.9:
            parts[at] = _reworded(parts[at], rng, words)
        else:
            parts[at] = _changed(parts[at], rng, mutate_bytes or (lambda data: _spoilt(data, rng)))
    return variant, parts


def _changed(value, rng, mutate_bytes):
    if isinstance(value, bytes):
        with suppress(ValueError, TypeError):
            if isinstance(tree := msgpack.unpackb(value), list | dict) and rng.random() < 0.9:
                return msgpack.packb(_changed(tree, rng, mutate_bytes))
        return mutate_bytes(value) if rng.random() < 0.5 else _spoilt(value, rng)
    if isinstance(value, str):
        return _spoilt(value.encode(), rng).decode(errors="ignore")
    if type(value) is int:
        return max(
            -(2**63), min(2**64 - 1, rng.choice([value + 1, value - 1, value * 2, rng.randrange(20), *_EDGES[:4]]))
        )
    if not isinstance(value, list | dict) or not value:
        return rng.choice(_ODD)
    value, roll = value.copy(), rng.random()
    keys = list(value) if isinstance(value, dict) else range(len(value))
    # Large members have more to go wrong.
    [key] = rng.choices(keys, [len(msgpack.packb(value[each])) ** 0.5 for each in keys])
    if roll < 0.05:
        del value[key]
    elif roll < 0.1 and isinstance(value, list):
        value.insert(rng.choice(keys), value[key])
    else:
        value[key] = rng.choice(_ODD) if roll < 0.25 else _changed(value[key], rng, mutate_bytes)
    return value


def _spoilt(data, rng):
    at, roll = rng.randrange(len(data) + 1), rng.random()
    if roll < 0.35 and at < len(data):
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
    if roll < 0.8:
        width = rng.choice([1, 1, 2, 4, 8])
        return data[:at] + (rng.choice([*_EDGES, -1]) % 256**width).to_bytes(width, "little") + data[at + width :]
    other = rng.randrange(len(data) + 1)
    return data[:at] + data[other:]


def _reworded(text, rng, words):
    found = _WORD.findall(text)
    at, other, roll = rng.randrange(len(found) + 1), rng.randrange(len(found) + 1), rng.random()
    if roll < 0.7 and found:
        # A name for a name and a number for a number, where there is one.
        at = rng.choice([each for each, word in enumerate(found) if word.strip(b" ,()|=")] or [0])
        alike = [word for word in rng.choices(words, k=12) if _sort_of(word) == _sort_of(found[at])]
        found[at] = rng.choice(alike or words)
    elif roll < 0.85:
        found.insert(at, rng.choice(words))
    elif roll < 0.92:
        found[at:at] = found[other : other + rng.randrange(12)]
    else:
        del found[at : at + rng.randrange(1, 6)]
    return b"".join(found)


def _sort_of(word):
    return word[:1].isupper(), word[:1].isalnum() or word[:1] in b"'$"
