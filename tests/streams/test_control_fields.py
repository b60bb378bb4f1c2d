"""LiveView's PublisherID, PublisherSN and CQS fields, wherever named rows go in."""

import random
import shutil

import pandas
import polars
import pyarrow
import pytest

import tickplant
from tests.helpers import kill_and_await_successor, wait_for
from tests.storage.logs import crash
from tests.streams.streams import folder_of, newest_segment, no_room_beyond, stopped
from tickplant.storage.log import Log

NAMES = ["PublisherID", "PublisherSN", "CQSReferredCount", "CQSDataUpdatePredicate", "CQSDelete", "k", "n"]
ROWS = [
    dict(zip(NAMES, values, strict=True))
    for values in [
        ("east", 7, 1, None, False, "A", 1),
        ("west", 9, 1, None, None, "B", 2),
        ("east", 8, 0, None, True, "A", 3),
        ("west", 3, 0, None, True, "B", None),
        ("east", None, 1, None, False, "A", 5),
        (None, 99, 1, None, False, "C", 6),
    ]
]
STORED = [
    {"k": "A", "n": 1},
    {"k": "B", "n": 2},
    {"k": "A", "_deleted": True},
    {"k": "B", "_deleted": True},
    {"k": "A", "n": 5},
    {"k": "C", "n": 6},
]
PUBLISHERS = {"east": (8, 3), "west": (3, 2)}


@pytest.fixture
def keyed(plant):
    plant.create_table("T", "k string, n long", key="k")
    return plant


@pytest.fixture
def publishers(plant, tmp_path_factory):
    """As a stream that started from these files would know them."""

    def recover():
        folder = folder_of(plant, "T")
        with stopped(plant, "stream/T"):
            copy = shutil.copytree(folder, tmp_path_factory.mktemp("copy") / "log")
        crash(log := Log(copy, 0))
        assert all(0 < each.first_commit_time <= each.last_commit_time for each in log.state.publishers.values())
        return {name: (each.sequence, each.rows) for name, each in log.state.publishers.items()}

    return recover


@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        lambda rows: {name: [row[name] for row in rows] for name in NAMES},
        pandas.DataFrame,
        polars.DataFrame,
        pyarrow.Table.from_pylist,
    ],
    ids=["dicts", "iterator", "columns", "pandas", "polars", "arrow"],
)
def test_they_are_understood_in_every_form(keyed, publishers, form):
    keyed.publish("T", form(ROWS))
    assert keyed.read("T").to_dicts() == STORED
    assert keyed.query("SELECT * FROM T ORDER BY k").to_dicts() == STORED[-2:]
    assert publishers() == PUBLISHERS


@pytest.mark.parametrize("spell", [str, str.lower, str.upper])
def test_a_file_with_them_is_loaded_once(keyed, publishers, tmp_path, spell):
    lines = [",".join("" if value is None else str(value) for value in row.values()) for row in ROWS]
    (path := tmp_path / "rows.csv").write_text("\n".join([spell(",".join(NAMES)), *lines]))
    assert [keyed.load(path, "T"), keyed.load(path, "T")] == [6, 0]
    assert (keyed.read("T").to_dicts(), publishers()) == (STORED, PUBLISHERS)


def test_a_file_with_deletes_keeps_its_order_and_a_bad_one_stores_nothing(plant, tmp_path):
    plant.create_table("T", "k string, t timestamp", key="k")
    (path := tmp_path / "rows.csv").write_text("k,t,CQSDataUpdatePredicate\nA,2025-01-02,null\nB,2025-01-01,k = 1\n")
    with pytest.raises(tickplant.RowError, match="line 3, column 'CQSDataUpdatePredicate': updates by predicate"):
        plant.load(path, "T")
    path.write_text("k,t,CQSDelete\nA,2025-01-02,\nB,2025-01-01,\nA,,true\n")
    plant.load(path, "T")
    assert [row["k"] for row in plant.query("SELECT k FROM T")] == ["B"] and len(plant.read("T")) == 3


def test_tuples_may_come_between_and_a_delete_may_name_its_publisher(keyed, publishers):
    keyed.publish("T", [("A", 1), {"k": "B", "PublisherID": "p", "PublisherSN": 1, "CQSAnything": object()}])
    keyed.delete("T", [{"k": "A", "PublisherID": "p", "PublisherSN": 2}])
    assert (keyed.query("SELECT k FROM T").to_dicts(), publishers()) == ([{"k": "B"}], {"p": (2, 2)})


@pytest.mark.parametrize("form", [list, pandas.DataFrame])
def test_a_real_field_of_such_a_name_is_ordinary(plant, publishers, form):
    plant.create_stream("T", "PublisherID long, CQSDelete bool")
    plant.publish("T", form([{"PublisherID": 1, "CQSDelete": True, "PublisherSN": 5}]))
    assert (plant.read("T").to_dicts(), publishers()) == ([{"PublisherID": 1, "CQSDelete": True}], {})


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"CQSDataUpdatePredicate": "n > 1"}, "updates by predicate are not supported"),
        ({"CQSDelete": True}, "the stream has no key"),
        ({"CQSDelete": "yes"}, "expected bool"),
        ({"PublisherSN": 1.5}, "expected long"),
        ({"PublisherID": "x" * 129}, "at most 128 characters"),
        ({"Publisher": "p"}, "no such column"),
        ({"CQSdelete": True}, "no such column"),
    ],
    ids=["predicate", "no key", "not a bool", "not a long", "long name", "unknown", "letter case"],
)
def test_a_bad_one_is_named_with_its_row(plant, bad, reason):
    plant.create_stream("T", "n long")
    with pytest.raises(tickplant.RowError, match=reason) as raised:
        plant.publish("T", [{"n": 1, "PublisherID": "p"}] * 70_000 + [bad])
    error = raised.value
    assert (error.row, error.field, error.rows_stored) == (70_000, *bad, len(plant.read("T")))


def test_with_a_cursor_they_are_one_batch_or_refused(keyed, publishers):
    with keyed.writer("T", producer="feed") as writer:
        writer.write(ROWS[:2], cursor=b"2")
        writer.write(ROWS[2:4], cursor=b"4")
    for rows, reason in [
        (ROWS, "CQSDelete must be true in all of them or in none"),
        ([{"k": "A", "PublisherID": str(n)} for n in range(1001)], "at most 1,000 publishers"),
    ]:
        with pytest.raises(tickplant.WriteError, match=reason):
            keyed.writer("T", producer="feed").write(rows, cursor=b"6")
    with keyed.writer("T", producer="feed") as writer:
        assert writer.cursor == b"4"
    assert (keyed.read("T").to_dicts(), publishers()) == (STORED[:4], {"east": (8, 2), "west": (3, 2)})


def test_the_number_is_that_of_the_last_row_stored_when_a_write_stops_half_way(keyed, publishers):
    rows = {"k": ["A"] * 200_000, "n": range(200_000), "PublisherID": ["p"] * 200_000, "PublisherSN": range(200_000)}
    room = newest_segment(folder_of(keyed, "T")).stat().st_size + 1_200_000
    with no_room_beyond(keyed, "T", room), pytest.raises(tickplant.DiskFullError) as raised:
        keyed.publish("T", rows)
    stored = raised.value.rows_stored
    assert len(keyed.read("T")) == stored < 200_000
    assert publishers() == ({"p": (stored - 1, stored)} if stored else {})


def test_a_mix_of_writes_equals_a_model_through_kills_and_retention(plant, publishers):
    plant.create_table("T", "k long, n long", key="k", retain_bytes=64 << 10)
    rng, table, known, n = random.Random(1), {}, {"early": (5, 1)}, 1
    plant.publish("T", [{"k": 0, "PublisherID": "early", "PublisherSN": 5, "CQSDelete": True}])
    with plant.writer("T") as writer:
        for turn in range(400):
            rows = [{"k": rng.randrange(300), "n": (n := n + 1)} for _ in range(rng.choice([1, 3, 100]))]
            has_controls = rng.random() < 0.7
            for row in rows:
                table[row["k"]] = dict(row)
                if has_controls:
                    name = row["PublisherID"] = rng.choice("abc")
                    row["PublisherSN"], row["CQSDelete"] = rng.randrange(1000), rng.random() < 0.05
                    known[name] = row["PublisherSN"], known.get(name, (0, 0))[1] + 1
                    if row["CQSDelete"]:
                        del table[row["k"]]
            writer.write(rows)
            if turn % 150 == 100:
                kill_and_await_successor(plant, "stream/T")
    assert writer.rows_stored == n - 1
    wait_for(lambda: len(plant.read("T")) < n)
    assert plant.query("SELECT * FROM T ORDER BY k").to_dicts() == [table[key] for key in sorted(table)]
    assert publishers() == known
