"""What the tests of feeds have in common."""

import shutil
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psutil

from tests.helpers import status_of
from tickplant.storage.log import Entry, Log
from tickplant.storage.record import RecordKind
from tickplant.tuples.convert import from_rows
from tickplant.tuples.encoding import encode

FIELDS = "account string, n long"
DAY = 86_400 * 10**9
WEEK = 7 * DAY
# With a reset then, no week turns during a test.
YESTERDAY = time.time_ns() - DAY


def make_feed(plant, fields=FIELDS, stream=None, **settings):
    plant.create_stream("Fills", fields, **stream or {})
    plant.create_feed("X", stream="Fills", user="account", **reset_at(YESTERDAY) | settings)


def fill(plant, numbers, user="alice"):
    plant.publish("Fills", [{"account": user, "n": n} for n in numbers])


def take(session, count):
    events = [session.next(timeout=30) for _ in range(count)]
    assert None not in events
    return events


def until_done(session):
    """The messages, and the event that ends them."""
    events = []
    while (event := take(session, 1)[0]).kind != "replay_done":
        events += [event] * (event.kind == "message")
    return events, event


def everything(plant, user="alice", position=None):
    with plant.replay_session(user) as session:
        session.resume("X", position)
        return until_done(session)[0]


def numbered(events):
    return [(each.sequence, each.row["n"]) for each in events]


@contextmanager
def subscribed(plant, user="alice"):
    with plant.replay_session(user) as session:
        session.subscribe("X")
        assert take(session, 1)[0].kind == "subscription"
        yield session


def reset_at(nanoseconds):
    return {"reset": f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%A %H:%M:%S}", "tz": "UTC"}


def whole_second_from_now(seconds):
    return int(time.time() + seconds + 1) * 10**9


def store_folder(plant):
    files = psutil.Process(status_of(plant, "feed/X")["pid"]).open_files()
    return next(Path(each.path).parent for each in files if each.path.endswith(".sqlite"))


def stream_folder(plant):
    return next(store_folder(plant).parents[1].glob("streams/Fills-*"))


@contextmanager
def stopped(plant, *actors):
    for actor in actors:
        plant.stop_actor(actor)
    yield
    for actor in reversed(actors):
        plant.start_actor(actor)


def make_feed_with_history(plant, records, **settings):
    """Each record is a commit time and rows. They go straight into the log, since a stream reads the real clock."""
    make_feed(plant)
    folder = stream_folder(plant)
    plant.drop("feed/X")
    with stopped(plant, "stream/Fills"):
        log = Log(folder, 0)
        identity, schema = log.state.identity, log.state.schema
        log.close(0)
        shutil.rmtree(folder)
        Log.create(folder, identity, schema)
        log = Log(folder, 0)
        for committed, rows in records:
            log.commit([Entry(RecordKind.UPSERT, encode(from_rows(rows, schema.fields)), rows=len(rows))], committed)
            log.roll()
        log.close(0)
    plant.create_feed("X", stream="Fills", user="account", **settings)


def lose_store(plant):
    folder = store_folder(plant)
    with stopped(plant, "feed/X"):
        shutil.rmtree(folder)
