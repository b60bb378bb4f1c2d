"""What the plant holds once the faults have stopped."""

from time import monotonic, sleep

import tickplant
from tests.chaos.readers import note_message, places
from tests.chaos.reference import QUERIES, transitions
from tests.chaos.rows import ACCOUNTS

PATIENCE_SECONDS = 60


def await_(history, what, condition):
    """What never comes about goes into the history, and the checker then says what is missing."""
    deadline = monotonic() + PATIENCE_SECONDS
    while not condition():
        if monotonic() > deadline:
            return history.note("stuck", what=what)
        sleep(0.05)
    return None


def take_spool(site, history):
    """As a subscriber does: it takes the files away."""
    for path in sorted(site.disk.root.glob("spool/customer/full/*.csv")):
        checksum = path.with_suffix(".csv.sha256")
        history.note("file", name=path.name, text=path.read_text(), sum=checksum.exists() and checksum.read_text())
        checksum.unlink(missing_ok=True)
        path.unlink()


def note_incidents(site, history):
    """A stream keeps only its last hundred."""
    with tickplant.connect(site.url, timeout=PATIENCE_SECONDS) as plant:
        for incident in plant.incidents("Loose"):
            history.note("incident", stream="Loose", **incident)


def note_streams(site, history, plant, names):
    for name in names:
        result = plant.read(name, details=True)
        [(identity, end)] = places(result.position).items()
        history.note("stream", site=site.name, stream=name, identity=identity, end=end, rows=result.to_dicts())


def note_ending(sites, history):
    a, *replicas = sites
    with tickplant.connect(a.url, timeout=PATIENCE_SECONDS) as plant:
        for b in replicas:
            with tickplant.connect(b.url, timeout=PATIENCE_SECONDS) as replica:
                _await_followers(a, history, plant, replica)
                note_streams(b, history, replica, ["Trades", "Quotes"])
                for query in QUERIES:
                    result = (replica if "Volume" in query else plant).query(query)
                    found = {"places": places(result.position), "rows": result.to_dicts()}
                    history.note("result", reader=f"the last {query}", query=query, **found)
            note_streams(a, history, plant, ["Ticks", "Loose", "Echo", "Breaches", "LVAlerts", "file.ErrorOut"])
            history.note("loose total", **plant.query("SELECT * FROM LooseTotal").to_dicts()[0])
            note_incidents(a, history)
            for account in ACCOUNTS:
                _replay(history, plant, account)
        note_streams(a, history, plant, ["Trades", "Quotes"])


def _await_followers(site, history, plant, replica):
    lines = history.of("written", writer="file")[-1]["span"][1]
    await_(history, "the adapter", lambda: len(plant.query("SELECT n FROM Trades WHERE writer = 'file'")) >= lines)
    trades, quotes = len(plant.read("Trades")), plant.read("Quotes").to_dicts()
    await_(history, "the replica", lambda: len(replica.read("Trades")) >= trades)
    await_(history, "the replica", lambda: len(replica.read("Quotes")) >= len(quotes))
    await_(history, "the user's actor", lambda: len(plant.read("Echo")) >= trades)
    events = [event for event, *_ in transitions(quotes)]
    await_(history, "the rule", lambda: len(plant.read("LVAlerts")) >= len(events))
    await_(history, "the action", lambda: len({row["id"] for row in plant.read("Breaches")}) >= events.count("raised"))

    def is_spooled():
        take_spool(site, history)
        return sum({each["name"]: each["text"].count("\n") for each in history.of("file")}.values()) >= trades

    await_(history, "the spool", is_spooled)


def _replay(history, plant, account):
    with plant.replay_session(account) as session:
        session.resume("fills", None)
        while (event := session.next(PATIENCE_SECONDS)).kind != "replay_done":
            if event.kind == "message":
                note_message(history, f"the last replay of {account}", account, event)
