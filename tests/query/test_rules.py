"""Field rules, against a model that takes one row at a time."""

import random
import struct
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal

import msgpack
import pytest

from tests.query.rig import Node, Stream, table_of
from tickplant.query.compiling import new_engine, with_parsed
from tickplant.query.keeping import Keep
from tickplant.tuples.errors import SettingError

FIELDS = ["k string", "x long", "n int", "total long", "twice long", "small int", "at timestamp", "note string"]
INSERT = {"twice": "total * 2", "total": "coalesce(x, 0)", "n": "1", "at": "now()", "note": "coalesce(old.k, note)"}
UPDATE = {"twice": "total * 2", "total": "old.total + coalesce(x, 0)", "n": "old.n+1", "small": "x * 1000000000"}
UPDATE |= {"note": "if x > 0 then note + '!' else null"}


def ruled(fields, key=("k",), keep=None, time=None, null_keeps_value=False, **settings):
    stream = Stream(fields, key, time)
    stream.relation = replace(stream.relation, null_keeps_value=null_keeps_value)
    return stream, Node(None, stream, keep=keep, **settings)


class Model:
    def __init__(self, null_keeps_value):
        self.rows, self.failed, self._null_keeps_value = {}, [], null_keeps_value

    def write(self, given, number, time):
        old = self.rows.get(given["k"])
        row = dict(old or dict.fromkeys(field.split()[0] for field in FIELDS))
        row |= {name: value for name, value in given.items() if value is not None or not self._null_keeps_value}
        x = row["x"]
        if old is None:
            row |= {"total": x or 0, "n": 1, "at": time}
        else:
            row |= {"total": old["total"] + (x or 0), "n": old["n"] + 1, "small": x and x * 10**9}
            row["note"] = row["note"] + "!" if (x or 0) > 0 and row["note"] is not None else None
            if abs(x or 0) > 2:
                row["small"] = None
                self.failed.append(number)
        self.rows[given["k"]] = row | {"twice": row["total"] * 2}


@pytest.mark.parametrize("seed", range(12))
def test_rules_see_every_row_whatever_the_batches_and_restarts(seed):
    rng, model = random.Random(seed), Model(seed % 2 == 1)
    stream, table = ruled(FIELDS, null_keeps_value=seed % 2 == 1, insert_rules=INSERT, update_rules=UPDATE)
    reader = table.live("SELECT * FROM t")
    for time in range(60):
        keys = rng.choices("ABCDEFG", k=rng.choice([1, 2, 5, 40]))
        if rng.random() < 0.2:
            stream.delete([{"k": key} for key in keys[:3]])
            for key in keys[:3]:
                model.rows.pop(key, None)
        else:
            cells = {"x": [None, -3, -1, 0, 1, 2, 3], "note": [None, "a", "b"], "small": [None, 7], "n": [50]}
            rows = [
                {"k": key} | {name: rng.choice(of) for name, of in cells.items() if rng.random() < 0.6} for key in keys
            ]
            for number, row in enumerate(rows, stream.next_row):
                model.write(row, number, time)
            stream.write(rows, at=time)
        if rng.random() < 0.15:
            table.restart(from_checkpoint=rng.random() < 0.7)
        if rng.random() < 0.6:
            table.step()
            assert reader.rows() == [tuple(row.values()) for _, row in sorted(model.rows.items())]
    assert table.step().engine.rules.notice.startswith(
        f"the update rule of small failed on {len(model.failed)} rows and gave null; "
        f"the last was row {model.failed[-1]}: overflow"
    )


def test_a_null_written_while_a_checkpoint_is_taken_survives_it():
    stream, table = ruled(["k string", "x long"], null_keeps_value=True)
    stream.write([("A", 1)])
    saving = table.step().engine.save()
    pieces = [next(saving)]
    stream.delete([{"k": "A"}])
    stream.write([("A", None)])
    rows = table.step().engine.table.subscribe_to_rows().next_piece()
    restored = Node(None, stream)
    for piece in [*pieces, rows._replace(flags=0)]:
        restored.engine.restore(piece)
    assert restored.live().rows() == [("A", None)]


COUNT = {"insert_rules": {"n": "1"}, "update_rules": {"n": "old.n + 1"}}


@pytest.mark.parametrize("batch", [1, 2, 7, 300])
@pytest.mark.parametrize("keep", [Keep(4), Keep(None, 6, 2), Keep(4, 6, 2)], ids=["rows", "span", "both"])
def test_a_key_that_was_dropped_is_new_again(keep, batch):
    rng, model = random.Random(1), {}
    stream, table = ruled(["k string", "n int", "t timestamp", "x long"], time="t", keep=keep, indices=[["n"]], **COUNT)
    rows = [{"k": rng.choice("AAABBCDEFG"), "t": at} | ({} if at % 3 else {"x": at}) for at in range(300)]
    for start in range(0, len(rows), batch):
        stream.write(rows[start : start + batch])
        for row in rows[start : start + batch]:
            _, count, _, x = model.pop(row["k"], (None, 0, None, None))
            model[row["k"]] = row["k"], count + 1, row["t"], row.get("x", x)
            last = list(model.values())[-(keep.rows or 99) :]
            model = {each[0]: each for each in last if each[2] >= row["t"] - (keep.span or 999)}
        assert table.query() == sorted(model.values())
    assert table.query("SELECT * FROM t WHERE n = 1") == sorted(each for each in model.values() if each[1] == 1)


def test_keep_for_goes_by_a_time_that_a_rule_gives():
    stamped = {"insert_rules": {"n": "1", "t": "now()"}, "update_rules": {"n": "old.n + 1", "t": "now()"}}
    stream, table = ruled(["k string", "n int", "t timestamp"], time="t", keep=Keep(None, 10, 2), **stamped)
    for key, time in [("A", 100), ("A", 101), ("B", 105), ("B", 115), ("A", 116)]:
        stream.write([{"k": key}], at=time)
    assert table.query() == [("A", 1, 116), ("B", 2, 115)]


@pytest.mark.parametrize("keep", [None, Keep(rows=5)], ids=["all", "some"])
def test_without_a_key_every_row_is_an_insert(keep):
    stream, table = ruled(["k string", "n int"], key=(), keep=keep, **COUNT)
    stream.write([{"k": "A"}] * 3)
    assert table.query() == [("A", 1)] * 3


@pytest.mark.parametrize(
    ("type_", "rule", "expected"),
    [
        ("decimal(2)", "1.500", Decimal("1.5")),
        ("decimal(2)", "if k = 'A' then 0.1 else 2", Decimal("0.1")),
        ("double", "3", 3.0),
        ("timestamp", "'1970-01-01T00:00:01Z'", 10**9),
        ("timestamp", "5", 5),
        ("string", '"text"', "text"),
        ("list(int)", "null", None),
        ("int", "int(k)", None),
        ("string", "if (hash(k) % 1 == 1) then 'toys' else\n if (hash(k) % 1 == 0) then 'books' else 'no'", "books"),
    ],
)
def test_a_result_takes_its_fields_type(type_, rule, expected):
    stream, table = ruled(["k string", f"v {type_}"], insert_rules={"v": rule})
    stream.write([{"k": "A"}])
    assert table.query() == [("A", expected)]


@pytest.mark.parametrize(
    ("field", "rule", "reason"),
    [
        ("n", "old.n +", "the rule ends too soon"),
        ("n", "", "the rule ends too soon"),
        ("n", "1 FROM t", "unexpected 'FROM'"),
        ("n", "old.nn", "old has no column 'nn'; did you mean 'n'"),
        ("n", "totl", "the table has no column 'totl'; did you mean 'total'"),
        ("n", "sum(x)", r"cannot use sum\(\)"),
        ("n", "$p", "no parameters"),
        ("n", "x / 2", r"it gives double, but the field is int; write CAST\(... AS int\)"),
        ("n", "if x > 0 then 1 else 'a'", "it gives string"),
        ("n", "3000000000", "out of range"),
        ("n", "(" * 200 + "x" + "+1)" * 200, "nests at most"),
        ("k", "'a'", "a field of the key"),
        ("nn", "1", "is not a field; did you mean 'n'"),
    ],
    ids=lambda value: value[:16],
)
@pytest.mark.parametrize("setting", ["insert_rules", "update_rules"])
def test_a_faulty_rule_is_blamed(setting, field, rule, reason):
    settings = {"keep_rows": None, "keep_for": None, setting: {"x": "1", field: rule}}
    with pytest.raises(SettingError, match=reason) as caught:
        new_engine([Stream(FIELDS, ("k",)).relation], msgpack.unpackb(msgpack.packb(with_parsed(settings))), 0)
    assert caught.value.setting == (setting, field)


def test_a_cycle_is_refused():
    with pytest.raises(SettingError, match=r"x needs n needs total needs x; write old\.n") as caught:
        ruled(FIELDS, update_rules={"x": "n", "n": "total", "total": "x + total", "twice": "x"})
    assert caught.value.setting == ("update_rules", "x")


def reference_hash(data):
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return (state ^ state >> 31) >> 1


def test_a_hash_depends_on_the_value_alone():
    table = table_of(["s string", "i int", "d double"], [("é1", -5, -0.0), ("", 7, 1.5), (None, None, None)])
    assert table.query("SELECT hash(s), hash(i), hash(long(i)) = hash(i), hash(d) FROM t") == [
        (
            reference_hash(text.encode()),
            reference_hash(whole.to_bytes(16, "little", signed=True)),
            True,
            reference_hash(struct.pack("<d8x", number)),
        )
        for text, whole, number in [("é1", -5, 0.0), ("", 7, 1.5)]
    ] + [(None,) * 4]


def test_parsed_rules_need_no_parser():
    settings = with_parsed({"keep_rows": None, "keep_for": None, **COUNT})
    given = msgpack.packb([Stream(FIELDS, ("k",)).relation.to_wire(), settings])
    script = """if True:
        import sys, msgpack
        from tickplant.query.compiling import Relation, new_engine
        relation, settings = msgpack.unpackb(sys.stdin.buffer.read())
        print(new_engine([Relation.from_wire(relation)], settings, 0).rules.columns, "lark" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], input=given) == b"{2} False\n"
