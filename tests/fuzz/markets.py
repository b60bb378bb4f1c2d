"""Targets for FX symbols, and for what a FIX counterparty sends or a FIX log holds."""

from contextlib import suppress
from datetime import UTC, date, timedelta
from functools import cache

from tickplant import Error
from tickplant.actors.fix.entries import ENTRIES, OUTPUTS, Entries
from tickplant.actors.fix.logs import logged_at, scan
from tickplant.actors.fix.message import Message
from tickplant.actors.fix.session import Session, Terms
from tickplant.actors.fx.calendars import read_calendars
from tickplant.actors.fx.dates import Schedule
from tickplant.actors.fx.symbols import parse_symbol
from tickplant.tuples.convert import from_rows
from tickplant.tuples.types import parse_fields

_calendars = cache(read_calendars)
_ENTRY_FIELDS = parse_fields(OUTPUTS[ENTRIES].fields)
_ENTRIES = Entries(_ENTRY_FIELDS, {})


def symbols(variant, parts, folder):
    with suppress(Error):
        symbol = parse_symbol(b"".join(parts).decode(errors="ignore"))
        traded = date(2026, 1, 1) + timedelta(variant)
        Schedule(symbol.pair, traded, _calendars(None)).dates(symbol).objection(traded)


def symbol_seeds():
    tenors = "ON|SP|SW|3M|1Y|IMM2|20261127|1M-3M|TN-20270113|20260105-IMM1".split("|")
    return ((at * 20, [b"EUR", b"USD", tenor.encode()]) for at, tenor in enumerate(tenors))


def symbol_words():
    words = "USD JPY NZD TRY AED XXX ON TN SN SP 0W 2600W 600M 50Y IMM200 IMM0 00010101 99991231 20240229 - ٣M ²"
    return [each.encode() for each in words.split()]


class _Owner:
    def transmit(self, data):
        Message(data)

    def on_message(self, message):
        # An adapter rejects a message for which this raises ValueError.
        with suppress(ValueError, Error):
            if message.type in ("W", "X"):
                from_rows(_ENTRIES.rows(message, 0), _ENTRY_FIELDS)

    def ignore(self, *_):
        pass

    on_logon = on_garbled = on_gap = on_end = ignore


def _framed(part):
    body = part.replace(b"|", b"\x01")
    if body.startswith(b"8="):
        return body
    message = b"8=FIX.4.4\x019=%d\x01%s" % (len(body), body)
    return message + b"10=%03d\x01" % (sum(message) % 256)


def fix(variant, parts, folder):
    """A part gets a true length and checksum, unless it begins with its own."""
    session, now = Session(Terms("US", "THEM", 10), owner := _Owner(), is_acceptor=bool(variant & 1)), 1.7e9
    session.start(now)
    for data in map(_framed, parts):
        for piece in (data[: variant // 4], data[variant // 4 :]):
            session.receive(piece, now := now + (variant & 2))
            session.tick(now)
    session.tick(now + 60)
    text = b"".join(b"20240301-12:00:00.123 : " + _framed(part) + b"\n" for part in parts)
    for found in scan(text.replace(b"\x01", b"|") if variant & 2 else text, bool(variant & 1)):
        if found.raw and not found.fault:
            with suppress(ValueError):
                logged_at(found.prefix, UTC)
                owner.on_message(Message(found.raw))


def fix_seeds():
    def message(kind, number, rest=""):
        return f"35={kind}|49=THEM|56=US|34={number}|52=20231114-22:13:20.5|{rest}".encode()

    logon = message("A", 1, "98=0|108=10|141=Y|")
    snapshot = "55=EURUSD|262=r|268=2|269=0|270=1.0851|271=1000000|272=20240228|273=23:00:00.5|269=1|270=1.1|346=2|"
    for variant in (0, 1, 42):
        yield (
            variant,
            [logon, message("W", 2, snapshot), message("X", 3, "268=1|279=2|278=id|48=1|60=20240301-11:00:00|")],
        )
        yield variant, [logon, message("0", 5), message("4", 2, "43=Y|123=Y|36=5|"), message("4", 6, "36=9|")]
        yield variant, [logon, message("1", 2, "112=test|"), message("2", 3, "7=1|16=0|"), message("5", 4, "58=bye|")]
        yield variant, [logon, _framed(message("B", 2, "95=3|96=a|b|")), message("3", 3, "45=1|373=5|"), logon]


def fix_words():
    words = (
        "0 1 2 3 4 5 7 8 9 10 16 34 35 36 43 49 52 56 95 96 108 112 123 141 268 269 270 272 273 279 -1 1e999 "
        f"{'9' * 18} {'9' * 19} {'9' * 5000} 99991231 00000000 60.999999999999 A W X Y N nan é ² | = 8=FIX.4.4|"
    )
    return [*(each.encode() for each in words.split()), b"\xff", b""]
