"""A project that is edited at random, and in plain Python what its streams and tables should then hold."""

import json
from decimal import Decimal
from typing import NamedTuple

SECOND = 10**9
WIDER = {"int": ["long", "double"], "decimal(2)": ["decimal(38, 2)", "decimal(38, 5)"]}
# By stream, its key. By table, its stream and its key.
STREAMS = {"Keyed": ["k"], "Ticks": []}
TABLES = {"Rows": ("Keyed", ["k"]), "Tape": ("Ticks", []), "Last": ("Ticks", ["k"])}


class Settings(NamedTuple):
    """`step` is what the rules add to `c` at each write."""

    step: int | None = None
    keep_rows: int | None = None
    keep_for: int | None = None


def totals(rows, least):
    found = {}
    for row in rows:
        if row["s"] is not None and row["k"] >= least:
            found[row["s"]] = found.get(row["s"], 0) + (row["c"] or 0)
    return sorted(found.items())


def totals_of(source, least):
    return f"SELECT s, sum(coalesce(c, 0)) AS c FROM {source} WHERE s IS NOT NULL AND k >= {least} GROUP BY s"


def replay(log, key, eras):
    """Each era is the row from which some settings hold."""
    table, newest = {}, 0

    def trim(settings):
        while len(table) > (settings.keep_rows or len(table)) or (
            settings.keep_for and table and next(iter(table.values()))["t"] < newest - settings.keep_for * SECOND
        ):
            del table[next(iter(table))]

    for (start, settings), (stop, _) in zip(eras, [*eras[1:], (len(log), None)], strict=True):
        trim(settings)
        for number in range(start, stop):
            given = log[number]
            old = table.pop(identity := given["k"] if key else number, None)
            if "_deleted" not in given:
                table[identity] = row = (old or {"s": None, "c": None}) | given
                if settings.step:
                    row["c"] = settings.step + ((old["c"] or 0) if old else 0)
                newest = row["t"]
                trim(settings)
    return [row for _, row in sorted(table.items())]


class Desk:
    def __init__(self, rng, has_retention):
        self.rng, self.has_retention = rng, has_retention
        first = {"k": "int", "s": "string", "t": "timestamp", "c": "long", "n": "int", "px": "decimal(2)"}
        self.fields = {name: dict(first) for name in STREAMS}
        self.logs = {name: [] for name in STREAMS}
        self.settings = dict.fromkeys(TABLES, Settings())
        self.serving = {name: {} for name in TABLES}
        self.least = {"OfKeyed": 0, "OfTicks": 0, "OfRows": 0, "OfTape": 0}
        if has_retention:
            del self.least["Of" + rng.choice(list(STREAMS))]

    def conf(self):
        streams = {
            name: {"fields": [" ".join(each) for each in fields.items()], "key": STREAMS[name], "time": "t"}
            | {"symbol": "s", "retain-bytes": 65536 if self.has_retention else None}
            for name, fields in self.fields.items()
        }
        tables = {name: {"query": totals_of(name[2:], least)} for name, least in self.least.items()}
        tables["Top"] = {"query": "SELECT s, c FROM OfRows ORDER BY c DESC, s LIMIT 2"}
        for name, (stream, key) in TABLES.items():
            step, keep_rows, keep_for = self.settings[name]
            tables[name] = {"stream": stream, "key": key, "keep-rows": keep_rows, "keep-for": keep_for}
            tables[name] |= self.serving[name]
            if step:
                rules = {"insert-rules": {"c": f"{step}"}, "update-rules": {"c": f"coalesce(old.c, 0) + {step}"}}
                tables[name] |= rules
        return json.dumps(
            {
                kind: {name: {k: v for k, v in block.items() if v} for name, block in blocks.items()}
                for kind, blocks in (("streams", streams), ("tables", tables))
            }
        )

    def edit(self):
        rng = self.rng
        for name, fields in self.fields.items():
            if rng.random() < 0.3:
                fields[f"f{len(fields)}"] = rng.choice(list(WIDER))
            # A derived table that follows a stream with retention would need --discard.
            narrow = [each for each in fields if fields[each] in WIDER]
            if narrow and rng.random() < 0.3 and not (self.has_retention and f"Of{name}" in self.least):
                widened = rng.choice(narrow)
                fields[widened] = rng.choice(WIDER[fields[widened]])
            if rng.random() < 0.3:
                self.fields[name] = dict(rng.sample(list(fields.items()), len(fields)))
        for name, (_, key) in TABLES.items():
            if rng.random() < 0.4:
                keep = rng.choice([None, None, 20, 150]), rng.choice([None, None, 40, 400])
                # With a key and limits but no rules, the rows would depend on how a writer cut its batches.
                self.settings[name] = Settings(rng.choice([1, 5] if key and any(keep) else [None, 1, 5]), *keep)
            if rng.random() < 0.3:
                indices = rng.sample([["s"], ["c"], ["s", "k"], ["n"]], rng.randrange(3))
                self.serving[name] = {"indices": indices, "publish-interval": rng.choice([None, 0.05])}
        for name in ("OfRows", "OfTape") if self.has_retention else self.least:
            if rng.random() < 0.15:
                self.least[name] = rng.randrange(50)

    def new_rows(self, stream, fields, count):
        """For a writer that has these fields. They are taken to be stored next."""
        rng, log, rows = self.rng, self.logs[stream], []
        for number in range(len(log), len(log) + count):
            row = {name: self._value(type_) for name, type_ in fields.items() if rng.random() < 0.7}
            rows.append(row | {"k": rng.randrange(200), "t": number * SECOND})
            if STREAMS[stream] and number < len(log) + count - 1 and rng.random() < 0.03:
                rows[-1] |= {"CQSDelete": True}
        log += [{"k": row["k"], "_deleted": True} if "CQSDelete" in row else row for row in rows]
        return rows

    def _value(self, type_):
        number = self.rng.randrange(-999, 999)
        if self.rng.random() < 0.1:
            return None
        if type_.startswith("decimal"):
            return Decimal(number) / 100
        return {"string": "ABCDE"[number % 5], "double": number / 4}.get(type_, number)
