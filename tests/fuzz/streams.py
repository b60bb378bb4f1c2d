"""Targets for what a stream is sent, and for what it reads from its log."""

import csv
import io
import json
import shutil
import struct
from contextlib import nullcontext, suppress
from functools import partial
from unittest.mock import patch

import msgpack
from zlib_ng.zlib_ng import crc32

from tests.fuzz.samples import EXTREME_ROWS, FIELDS, ROWS, SCHEMAS, batch, show
from tests.storage.logs import crash
from tickplant import DamageError, Error, RowError
from tickplant.actors.stream.sources import LogSource
from tickplant.client.track import Track
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.plain import PlainEngine
from tickplant.storage.audit import Audit
from tickplant.storage.log import Log
from tickplant.storage.record import NO_TIMES, Header, RecordKind, pack_header, record_parts
from tickplant.storage.runs import check_run, leading_run, restamp, sound_rows
from tickplant.storage.segment import FIRST_RECORD, segment_path
from tickplant.storage.state import LogState
from tickplant.transport import server
from tickplant.transport.frames import PROTOCOL_VERSION
from tickplant.transport.intake import Intake
from tickplant.transport.outflow import KEEP_GOING, Outflow
from tickplant.transport.values import pack_value, unpack_value
from tickplant.tuples.arrow import to_table
from tickplant.tuples.convert import from_values, to_dicts
from tickplant.tuples.decoding import check, decode, mentions
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import MALFORMED, ProtocolError
from tickplant.tuples.limits import MAX_BATCH_BYTES
from tickplant.tuples.rendering import as_csv, csv_rows, json_keys, json_rows, row_as_json
from tickplant.tuples.types import parse_fields

pack = msgpack.packb
_LAYOUTS = [FIELDS, *((field,) for field in FIELDS), parse_fields("v list(tuple(a list(string), w decimal(38, 2)))")]
# More would only be slow: a batch of omitted columns may claim millions of rows.
_MOST_ROWS_SHOWN = 300


def batches(variant, parts, folder):
    """What passes the stream's check, every follower can decode and show."""
    fields = _LAYOUTS[variant % len(_LAYOUTS)]
    for part in parts:
        with suppress(Error):
            mentions(part, fields, len(fields) > 1, {b"a"})
        with suppress(Error):
            unpack_value(part)
        try:
            rows, _, _ = check(part, fields, (), 2 if fields is FIELDS else None)
        except RowError:
            with suppress(RowError):
                decode(part, fields)
            continue
        columns = decode(part, fields)
        assert check(encode(columns), fields, (), None)[0] == rows
        if rows <= _MOST_ROWS_SHOWN:
            show(columns, fields)
            to_table(columns, fields).validate()


def batch_seeds():
    rows = [*ROWS, *EXTREME_ROWS, {"v": [{"a": ["x", None], "w": 1}, None]}]
    for variant, fields in enumerate(_LAYOUTS):
        own = [{field.name: row[field.name] for field in fields if field.name in row} for row in rows]
        yield variant, [batch(own, fields)]
        yield variant, [batch(own[:1], fields)]
    yield 0, [pack_value([(1, 2), {3}, 1 << 70, ROWS[0]])]


_LINE_FIELDS = parse_fields("n long, t timestamp, x double, d decimal(4), g string")


def lines(variant, parts, folder):
    """The compiled rendering gives what the plain one does."""
    words = [part[:8].ljust(8, b"\0") for part in parts]
    whole = [max(struct.unpack("<q", word)[0], 1 - 2**63) for word in words]
    doubles = [
        struct.unpack("<d", word)[0] if variant % 2 else n / 10 ** (variant % 19)
        for word, n in zip(words, whole, strict=True)
    ]
    decimals = [f"{n % 10**18 * (-1) ** (n < 0)}e-4" for n in whole]
    texts = [part[8:].decode(errors="ignore") for part in parts]
    columns = list(map(from_values, [whole, whole, doubles, decimals, texts], _LINE_FIELDS))
    rows = to_dicts(columns, _LINE_FIELDS)
    for quoted in (False, True):
        plain = ",".join(row_as_json(row, _LINE_FIELDS, quoted) for row in rows)
        assert _as_written(json_rows(columns, _LINE_FIELDS, quoted).decode()) == _as_written(plain)
    assert len(_as_written(json_keys(columns, _LINE_FIELDS).decode())) == len(rows)
    text = csv_rows(columns, _LINE_FIELDS).decode()
    assert text == "".join(",".join(as_csv(row[f.name], f.type) for f in _LINE_FIELDS) + "\n" for row in rows)
    assert len(list(csv.reader(io.StringIO(text, newline="")))) == len(rows)


def _as_written(items):
    return json.loads(f"[{items}]", parse_float=str)


def line_seeds():
    yield 1, [struct.pack("<d", 1.0851) + 'a "text"\\\n\x01é'.encode(), struct.pack("<d", -1e300)]
    yield 4, [struct.pack("<q", 1_700_000_000_123_000_000) + b"=1+1", struct.pack("<q", -12345)]


def _record(kind, meta, payload, rows=0, events=0, first_row=0, times=NO_TIMES, class_index=0, salt=0):
    sizes = crc32(payload, crc32(meta)), len(meta), len(payload)
    return pack_header(Header(*sizes, kind, class_index, rows, events, first_row, 1, 0, *times), salt) + meta + payload


def _rows_record(rows, first_row):
    size, *times = check(payload := batch(rows), *SCHEMAS[0].roles[0])
    return _record(RecordKind.UPSERT, pack(["p", 1, None]), payload, size, 0, first_row, times)


def runs(variant, parts, folder):
    """A run that passes a replica's check is sound once it is stamped for the replica's log."""
    data = b"".join(parts)
    spans, size, _ = sound_rows(data, 0, 0)
    assert all(start < end <= size <= len(data) for start, end in spans)
    assert leading_run(data, 0, NO_TIMES[0], 1 << 63)[0] <= len(data)
    with suppress(ProtocolError, RowError):
        start, _, rows, _, _ = check_run(data, SCHEMAS[variant % 2].roles, variant % 3, MAX_BATCH_BYTES)
        stamped = restamp(data[start:], bytes(20), 2, 1, 77, 5, 0, 0, 0)
        assert sound_rows(stamped, 77, 5)[1:] == (len(stamped), 5 + rows)
        for header, _, payload in record_parts(stamped):
            assert decode(payload, FIELDS)[0].size == header.rows


def run_seeds():
    yield 0, [_rows_record(ROWS[:2], 0), _rows_record(ROWS[4:], 2)]
    yield 1, [_rows_record(ROWS[4:], 0), _rows_record(ROWS[3:4], 1)]


def _follow(log, options, guard=nullcontext):
    """Takes the log's rows as a reader and a table do."""
    track = Track(None, options | {"once": True})
    source = LogSource(log, track.follower.hello(), set())
    track.follower.opened(lambda *_: None, msgpack.unpackb(pack(source.welcome())))
    track.take()
    fields = track.newest.fields
    engine = PlainEngine(Relation(stored_layout(fields, (0,) * bool(track.newest.key))))
    for _ in range(10_000):
        if track.has_ended:
            return
        if (item := source.next_item()) is not KEEP_GOING:
            assert item is not None, "the reader waits for ever"
            track.follower.receive(*item)
            for rows in track.take() or ():
                with guard():
                    if (columns := rows.decode(fields))[0].size > _MOST_ROWS_SHOWN:
                        continue
                    show(columns, fields)
                    engine.append(0, columns, rows.first_row, rows.commit_time, rows.is_delete)
                    engine.commit((), 0)
    raise AssertionError("the reader never ends")


class _Sockets:
    """Stands in for a server's listener and its reactor."""

    def __init__(self, reactor=None, on_frame=None):
        self.deliver = on_frame

    def send(self, *_):
        return True

    def key_of(self, frame):
        return None

    every = soon = send


def wire(variant, parts, folder):
    """Whatever frames come, the stream goes on, and its log can be opened and read afterwards."""
    shutil.rmtree(folder, ignore_errors=True)
    Log.create(folder, "identity", SCHEMAS[variant % 2])
    log = Log(folder, 0)
    intake, outflow = Intake(log, lambda: 1, lambda: None, lambda: None), Outflow(lambda: None)

    def accept(session, hello):
        if session.conversation == "append":
            return intake.open(session, hello)
        source = LogSource(log, hello, set())
        return outflow.open(session, hello, source, source.welcome())

    with patch.object(server, "Listener", _Sockets):
        listener = server.Server(_Sockets(), accept).listener
    try:
        for part in parts:
            listener.deliver(*_as_frame(part))
            if variant & 2:
                intake.commit()
            outflow.pump()
        intake.commit()
        intake.tick_lease()
        intake.expire_producers()
        outflow.pump()
        log.roll()
    finally:
        crash(log)
    log = Log(folder, 0)
    try:
        assert not log.notices
        _follow(log, {})
    finally:
        crash(log)


def _as_frame(part):
    with suppress(ValueError, TypeError):
        peer, head, body = msgpack.unpackb(part)
        return bytes([peer]), struct.pack("<I", len(head := pack(head))) + head + body
    return b"\0", part


def wire_seeds():
    def hello(peer, conversation, request):
        return pack([peer, [1, "hello", PROTOCOL_VERSION, conversation, "stream/Ticks", "who", request], b""])

    def writer(peer, name, **more):
        request = {"producer": name, "instance": b"i" * 16, "generation": 0, "restarts": None, "lock": None}
        request |= {"placement": None, "identity": None, "schema": None, "acknowledged": 0, "in_doubt": False}
        return hello(peer, "append", request | {"heard_at": 0, "stored_at": 0} | more)

    def says(peer, *head, body=b""):
        return pack([peer, [1, *head], body])

    upsert = says(0, "batch", 1, 1, 0, b"cursor", [["publisher", 3, 1]], body=batch(ROWS[3:]))
    reader = {"start": 0, "credit": [9, 99_999], "from_time": 1, "until_time": 99, "symbols": ["a"], "once": False}
    reach = {"start": [["identity", "x", 0, 0]], "credit": [9, 999], "reach": ["t", "T", ["identity", "x", 0, 0]]}
    run = _rows_record(ROWS[4:], 0) + _rows_record(ROWS[3:4], 1)
    for variant in range(4):
        yield (
            variant,
            [
                writer(0, "named", placement=["node", 2]),
                upsert,
                says(0, "batch", 2, 2, 0, None, body=batch([{"k": 4}])),
            ],
        )
        yield (
            variant,
            [
                writer(0, b"anonymous", schema=SCHEMAS[variant % 2].to_wire()),
                upsert,
                says(0, "batch", 2, 17, 0, None, body=pack({"from_time": 6})),
            ],
        )
        yield (
            variant,
            [writer(0, ":replica/source/filters"), says(0, "run", 2, 2, b"c" * 12, body=run), writer(1, ":promotion")],
        )
        yield (
            variant,
            [writer(1, ":lock"), writer(0, "named", lock=b"i" * 16), upsert, says(1, "release"), says(0, "bye")],
        )
        yield (
            variant,
            [
                hello(1, "follow", reader),
                writer(0, b"w"),
                upsert,
                says(1, "barrier", 1),
                says(1, "credit", 1, 1),
                hello(2, "follow", reach),
            ],
        )


def records(variant, parts, folder):
    """A log whose checksums are right and whose content is not. With the variant's second bit, in an older segment."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    state = LogState("identity", "first", SCHEMAS[variant % 2])
    content, row, events = b"TPLOG\r\n\x1a" + struct.pack("<II", 1, 0), 0, 0
    assert len(content) == FIRST_RECORD
    for part in parts:
        with suppress(ValueError, TypeError, OverflowError, struct.error):
            kind, class_index, rows, more_events, more_rows, times, meta, payload = msgpack.unpackb(part)
            content += _record(kind, meta, payload, rows, events + more_events, row + more_rows, times, class_index)
            row, events = row + more_rows + rows, events + more_events
    segment_path(folder, 1).write_bytes(content)
    if variant & 2:
        with suppress(DamageError, struct.error):
            state.next_row, state.history = row, [[RecordKind.INCARNATION, 0, 0, "first"]] * min(events, 99)
            opening = _record(RecordKind.STATE, b"", state.pack(), 0, len(state.history), row)
            segment_path(folder, 2).write_bytes(content[:FIRST_RECORD] + opening)
    (folder / f"{1:012}.first").touch()
    audit = Audit(folder, "identity", state.schema).run()
    try:
        log = Log(folder, 0)
    except DamageError:
        assert audit.holes
        return
    # Followers trust a checksum. Only what fsck calls sound is sure to give them rows and nothing else.
    guard = partial(suppress, *MALFORMED) if audit.holes else nullcontext
    try:
        for options in ({}, {"symbols": ["a"], "from_time": 0}):
            with suppress(Error):
                _follow(log, options, guard)
        with suppress(Error), guard():
            log.truncation({"from_time": 6})
    finally:
        crash(log)


def record_seeds():
    def record(kind, meta, payload, rows=0, times=NO_TIMES):
        return pack([kind, 0, rows, int(kind >= 16), 0, times, b"" if meta is None else pack(meta), payload])

    for variant in range(4):
        schema = SCHEMAS[variant % 2]
        rows, *times = check(payload := batch(ROWS[:2]), *schema.roles[0])
        opening = record(RecordKind.STATE, None, LogState("identity", "first", schema).pack())
        upsert = record(RecordKind.UPSERT, ["p", 1, b"cursor", [["publisher", 1, 1]]], payload, rows, times)
        yield variant, [opening, record(RecordKind.CLAIM, ["p", 0, 0, b"i"], b""), upsert]
        yield variant, [opening, upsert, record(RecordKind.TRUNCATE, None, pack({"from_time": 6, "first_removed": 1}))]
        yield variant, [opening, record(RecordKind.SCHEMA, None, pack(schema.to_wire())), upsert]
        notes = [(RecordKind.INCARNATION, "next"), (RecordKind.INCIDENT, "text"), (RecordKind.BASES, ["table"])]
        yield variant, [opening, *(record(kind, None, pack(body)) for kind, body in notes), upsert]
