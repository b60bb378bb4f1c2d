"""Inputs that once crashed a process, or raised an error that was not ours."""

import msgpack
import pytest

from tests.fuzz.samples import FIELDS, ROWS
from tests.storage.conftest import synced  # noqa: F401
from tests.storage.logs import SCHEMA, entry, new_log
from tickplant import DamageError
from tickplant.actors.stream.sources import LogSource
from tickplant.client.track import Track
from tickplant.query.compiling import new_engine
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.reshaping import reshape_saved
from tickplant.storage.files import distrusting
from tickplant.storage.log import Log
from tickplant.storage.record import NO_TIMES, Header, RecordKind, pack_header
from tickplant.tuples.convert import from_rows
from tickplant.tuples.errors import ProtocolError
from tickplant.tuples.rendering import json_rows

RELATIONS = [Relation(stored_layout(FIELDS, ()), True, 2)]


def saved(settings):
    engine = new_engine(RELATIONS, settings, 0)
    engine.append(0, from_rows(ROWS, FIELDS), 0, 0, False)
    engine.commit((), 0)
    return list(engine.save())


@pytest.mark.parametrize("first_lost", [("groups 0", 0), ("groups 1", 1), ("groups 1", 3)])
def test_saved_groups_that_lack_columns(first_lost):
    *pages, note = saved(settings := {"sql": "SELECT g, count(DISTINCT x) FROM t GROUP BY g"})
    first = [tuple(msgpack.unpackb(page.rows)[:2]) for page in pages].index(first_lost)
    engine = new_engine(RELATIONS, settings, 0)
    with pytest.raises(DamageError), distrusting("it"):
        for piece in [*pages[:first], note]:
            engine.restore(piece)


def test_a_base_that_is_only_a_note():
    note = saved({"keep_rows": 2, "keep_for": None})[-1]
    assert not any(each.rows for each in reshape_saved([note], RELATIONS, {0: FIELDS})[:-1])


def test_rows_of_no_columns_are_not_rendered():
    with pytest.raises(ValueError, match="at least one column"):
        json_rows([], ())


@pytest.mark.parametrize("meta", [7, ["name"], ["name", 1, None, 7]])
def test_a_log_with_a_malformed_meta_is_refused_and_not_cut(tmp_path, meta):
    log = new_log(tmp_path)
    with pytest.raises((TypeError, ValueError)):
        log.commit([entry(0, meta=meta)], 0)
    log.close(0)
    size = log.segments[0].path.stat().st_size
    with pytest.raises(DamageError, match="is malformed"):
        Log(tmp_path, 0)
    assert log.segments[0].path.stat().st_size == size


def test_a_record_of_no_class_fails_its_reader_and_not_the_stream(tmp_path):
    log = new_log(tmp_path)
    log.commit([entry(0)._replace(class_index=5)], 0)
    with pytest.raises(DamageError, match="is malformed"):
        LogSource(log, {"symbols": ["A"]}, set()).next_item()


def test_a_malformed_event_ends_a_follow():
    track = Track(None, {})
    welcome = {"position": ["identity", "first", 0, 0], "schema": SCHEMA.to_wire(), "newest": None, "truncations": []}
    track.follower.opened(lambda *_: None, welcome)
    header = Header(0, 0, 1, RecordKind.SCHEMA, 0, 0, 1, 0, 0, 0, *NO_TIMES)
    track.follower.receive(["data"], pack_header(header, 0) + b"\x07")
    with pytest.raises(ProtocolError, match="malformed event"):
        for _ in range(3):
            track.take()
