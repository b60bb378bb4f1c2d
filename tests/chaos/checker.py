"""Holds a history against the four promises. It runs none of the product's code.

Each check yields (breach, detail), where the breach is a few fixed words.
"""

import hashlib
import json
from collections import Counter, defaultdict
from itertools import zip_longest

from tests.chaos import reference, rows

_NUMBERED = {"Quotes": rows.quote, "Ticks": rows.tick}


def check(history):
    found = [("surprise", f"{each['client']}: {each['error']}") for each in history.of("surprise")]
    found += [("stuck", each["what"]) for each in history.of("stuck")]
    found += [*_cursors(history), *_definitions(history), *_restarts(history)]
    if history.of("stream", site="a", stream="Quotes"):
        checks = [_trades, _numbered, _followers, _results]
        if history.of("stream", site="b"):
            checks += [_copies, _unsynced, _bad_lines, _alerts, _feed, _spool]
        found += [breach for each in checks for breach in each(history)]
    return found


def _plain(row):
    return {name: value for name, value in row.items() if name not in ("_row", "_committed") and value is not False}


def _held(history, stream, site="a"):
    return [_plain(row) for row in history.of("stream", site=site, stream=stream)[0]["rows"]]


def _truth(history, stream):
    """With the rows that retention has removed."""
    [found] = history.of("stream", site="a", stream=stream)
    return [rows.tick(n) for n in range(found["end"] - len(found["rows"]))] + _held(history, stream)


def _same(breach, what, found, expected):
    for at, (one, other) in enumerate(zip_longest(found, expected)):
        if one != other:
            yield breach, f"{what} has {one} at {at}, and should have {other}"
            return


def _told(history, stream, outcome):
    spans = defaultdict(set)
    for each in history.of("written", stream=stream, outcome=outcome):
        spans[each["writer"]].update(range(*each["span"]))
    return spans


def _once_and_in_order(writer, numbers, refused):
    if repeated := [n for n, times in Counter(numbers).items() if times > 1]:
        yield "row repeated", f"{writer}: {repeated[:10]}"
    elif numbers != sorted(numbers):
        yield "rows reordered", writer
    if stored := sorted(refused.intersection(numbers)):
        yield "refused row stored", f"{writer}: {stored[:10]}"


def _cursors(history):
    for each in history.of("resumed"):
        if each["cursor"] < each["acknowledged"]:
            yield "acknowledged row lost", f"{each['writer']} had {each['acknowledged']}, and then {each['cursor']}"


def _definitions(history):
    for each in history.of("definitions"):
        if max(each["found"], default=0) < each["created"] or any(n <= each["dropped"] for n in each["found"]):
            yield "definition undone", str(each)


def _trades(history):
    trades, stored, refused = _held(history, "Trades"), *(_told(history, "Trades", x) for x in ("stored", "refused"))
    yield from _same("wrong row", "Trades", trades, [rows.trade(row["writer"], row["n"]) for row in trades])
    if fenced := sum(row["writer"] == "fenced" for row in trades):
        yield "fenced writer wrote", f"{fenced} rows"
    for writer in stored:
        numbers = [row["n"] for row in trades if row["writer"] == writer]
        yield from _once_and_in_order(writer, numbers, refused[writer])
        if lost := sorted(stored[writer].difference(numbers)):
            yield "acknowledged row lost", f"{writer}: {len(lost)} rows, from {lost[0]}"


def _numbered(history):
    """Each has one named writer, so its nth row is known."""
    for stream, row in _NUMBERED.items():
        if history.of("stream", stream=stream):
            truth = _truth(history, stream)
            yield from _same("wrong row", stream, truth, map(row, range(len(truth))))
            if any(len(truth) < len(numbers) for numbers in _told(history, stream, "stored").values()):
                yield "acknowledged row lost", f"{stream} ends at {len(truth)}"


def _followers(history):
    for reader, stream in {(each["reader"], each["stream"]) for each in history.of("followed")}:
        truth, has_retention = _truth(history, stream), stream == "Ticks"
        expected = None if has_retention else 0
        for each in history.of("followed", reader=reader):
            if error := each.get("error"):
                expected = None
                if not (has_retention and "retention" in error):
                    yield "position refused", f"{reader}: {error}"
            for row in each["rows"]:
                if expected not in (None, at := row["_row"]):
                    yield "silent gap or repeat", f"{reader} got row {at} in place of {expected}"
                if truth[at : at + 1] != [_plain(row)]:
                    yield "readers disagree", f"{reader} had {row}"
                expected = at + 1


def _results(history):
    names = {each["identity"]: each["stream"] for each in history.of("stream")}
    states = {
        name: reference.states(name, _truth(history, name)) for name in {"Trades", *_NUMBERED} & {*names.values()}
    }
    for each in history.of("result"):
        (streams, answer), at = reference.QUERIES[each["query"]], {names[k]: row for k, row in each["places"].items()}
        if set(at) != set(streams) or any(at[name] >= len(states[name]) for name in streams):
            yield "wrong result", f"{each['reader']} was at {at}, where its streams never were"
            continue
        expected = Counter(answer(*(states[name][at[name]] for name in streams)))
        if (found := Counter(tuple(row.values()) for row in each["rows"])) != expected:
            yield "wrong result", f"{each['reader']} at {at} had {[*found - expected]}, not {[*expected - found]}"
        if any(at[name] < row for name, row in each.get("acknowledged", {}).items()):
            yield "query missed a write", f"{each['query']} was at {at} after {each['acknowledged']}"


def _restarts(history):
    """A process may end because it was hit. One that writes may also give up on a stream that is full or away."""
    faults = history.of("fault")
    hit = {pid for each in faults for pid in each["pids"]}
    for each in history.of("ended"):
        recent = [fault for fault in faults if fault["began"] <= each["at"] <= fault["at"] + 60]
        kind, error = each["actor"].partition("/")[0], each["error"] or ""
        gives_up = kind in ("adapter", "actor", "alert", "feed", "replication") and error.startswith("cannot ")
        # It began from a checkpoint that retention has passed, or its stream has fsync off and lost rows.
        rebuilds = error.startswith("rebuilding") and (each["lived"] < 10 or each["actor"] == "table/LooseTotal")
        if not (each["pid"] in hit or (recent and (gives_up or rebuilds))):
            yield "unrelated restart", f"{each['actor']} of {each['site']} at {each['at']:.1f} s: {error}"
    for each in history.of("failed"):
        if "(gave up after" not in each["error"]:
            yield "actor failed", f"{each['actor']} of {each['site']}: {each['error']}"


def _copies(history):
    for stream in ("Trades", "Quotes"):
        yield from _same("replica differs", stream, _held(history, stream, "b"), _held(history, stream))
    trades = [{"writer": row["writer"], "n": row["n"]} for row in _held(history, "Trades")]
    yield from _same("actor's copy differs", "Echo", _held(history, "Echo"), trades)


def _unsynced(history):
    """With fsync off, acknowledged rows may go, but only where an incident says so."""
    numbers, stored = [row["n"] for row in _held(history, "Loose")], _told(history, "Loose", "stored")["loose"]
    yield from _once_and_in_order("loose", numbers, _told(history, "Loose", "refused")["loose"])
    recorded = {each["row"] for each in history.of("incident")}
    for row, (before, after) in enumerate(zip([-1, *numbers], [*numbers, max(stored, default=0) + 1], strict=True)):
        if stored.intersection(range(before + 1, after)) and row not in recorded:
            yield "loss without a record", f"Loose lacks what came between {before} and {after}, at row {row}"
    [total] = history.of("loose total")
    if (total["writes"], total["total"] or 0) != (len(numbers), sum(numbers)):
        yield "wrong result", f"LooseTotal is {total}"


def _bad_lines(history):
    reported = "".join(row["message"] for row in _held(history, "file.ErrorOut"))
    for each in history.of("bad line"):
        if each["text"] not in reported:
            yield "loss without a record", f"the adapter's line {each['text']!r}"


def _alerts(history):
    alerts = _held(history, "LVAlerts")
    yield from _same("wrong alert", "Number", [row["Number"] for row in alerts], range(1, len(alerts) + 1))
    found = [(row["Event"], json.loads(row["Payload"] or "{}")) for row in alerts]
    expected = reference.transitions(_held(history, "Quotes"))
    # Rows of different keys are evaluated together, so only each key's alerts have an order.
    by_key = [sorted(each, key=lambda x: (x[1].get("symbol", ""), x[1].get("venue"))) for each in (found, expected)]
    yield from _same("wrong alert", "LVAlerts", *by_key)
    delivered = dict.fromkeys(row["id"] for row in _held(history, "Breaches"))
    raised = [row["AlertID"] for row in alerts if row["Event"] == "raised"]
    yield from _same("wrong delivery", "Breaches", delivered, raised)


def _feed(history):
    for account in rows.ACCOUNTS:
        whole = history.of("message", reader=f"the last replay of {account}")
        trades = [row for row in _held(history, "Trades") if row["account"] == account]
        yield from _same("wrong message", account, [each["row"] for each in whole], trades)
        weeks = Counter(each["number"][0] for each in whole)
        numbers = [(week, n) for week in sorted(weeks) for n in range(weeks[week])]
        yield from _same("wrong message number", account, [each["number"] for each in whole], numbers)
        live = [(each["number"], each["row"]) for each in history.of("message", reader=f"customer of {account} at a")]
        yield from _same(
            "wrong message", f"{account}'s session", live, [*zip(numbers, trades, strict=False)][: len(live)]
        )


def _spool(history):
    """A file may come again after a power cut, with the same bytes."""
    files = {}
    for each in history.of("file"):
        is_first = each["name"] not in files
        if files.setdefault(each["name"], each["text"]) != each["text"]:
            yield "wrong file", f"{each['name']} came again with other lines"
        if is_first and each["sum"] != f"{hashlib.sha256(each['text'].encode()).hexdigest()}  {each['name']}\n":
            yield "wrong file", f"{each['name']} has the checksum {each['sum']}"
    yield from _same("wrong file", "the spool", sorted(files), [f"{n + 1:012}.csv" for n in range(len(files))])
    lines = [line.split(",") for name in sorted(files) for line in files[name].splitlines()]
    trades = [(row["writer"], str(row["n"])) for row in _held(history, "Trades")]
    yield from _same("wrong file", "the spool's lines", [(line[0], line[3]) for line in lines], trades)
