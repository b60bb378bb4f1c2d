import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from time import time
from types import SimpleNamespace

from websockets.server import ServerProtocol
from websockets.uri import parse_uri

from tests.fix.test_codec import built
from tests.fx.rig import running_engine
from tests.limits.table import ALL, AT, FAR, Past, case
from tests.simulation.rig import Rig, custom, drawn, field, sbfs
from tickplant.actors.fix.framing import Framer, Garbled
from tickplant.actors.fix.message import format_timestamp
from tickplant.actors.fix.ordering import Ordering
from tickplant.actors.fix.requests import Request, Requests
from tickplant.actors.fx.calendars import read_calendars
from tickplant.actors.fx.subscriptions import Subscriptions
from tickplant.actors.fx.symbols import parse_symbol
from tickplant.actors.websocket.ids import Ids
from tickplant.actors.websocket.session import Session
from tickplant.project.simulation.sbfs import read_sbfs


@case("A FIX message's body", far=4, costly=ALL)
def fix_message(size):
    data, framer = built((35, "0"), (34, 7), (58, "x" * (size - 14))) + built((35, "0"), (34, 8)), Framer()
    first, _ = [each for at in range(0, len(data), 1 << 16) for each in framer.feed(data[at : at + (1 << 16)])]
    if isinstance(first, Garbled):
        raise Past(first.reason)
    assert len(first.raw) > size


def hold(sizes):
    """Messages that come while the first is missing."""

    def lose(first, last, reason):
        raise Past(reason)

    ordering = Ordering(1, lambda message: None, lambda *_: None, lose)
    for number, size in enumerate(sizes, 2):
        ordering.take(number, SimpleNamespace(raw=bytes(size)), 0)
    assert ordering.expected == 1


@case("FIX messages that are held for a resend", far=None, says="too much came after them", costly=ALL)
def held_messages(count):
    hold([1] * count)


@case("Bytes of those FIX messages", far=None, says="too much came after them")
def held_bytes(size):
    hold([1 << 20] * (size >> 20) + [size % (1 << 20)])


def request(symbols):
    sent = []
    requests = Requests("r", lambda type_, fields: sent.append(fields) or len(sent), lambda *_: None)
    wanted = Request.of(1, ["bid"], "increments")
    for symbol in symbols:
        requests.want(symbol, wanted)
    requests.flush()
    return len(sent)


@case("Symbols or subscriptions of a FIX or FX adapter", far=None, costly=ALL)
def fix_symbols(count):
    assert request(map(str, range(count))) == count


@case("A FIX symbol", far=10_000)
def fix_symbol(size):
    assert request(["S" * size]) == 1


def subscribe(ids):
    subscriptions = Subscriptions([], {}, None)
    for at, id_ in enumerate(ids):
        row = {"Command": "subscribe", "subscriptionID": id_, "symbol": "EURUSDSP", "_committed": 1, "_row": at}
        subscriptions.take(row)
    return len(subscriptions.active)


@case("Symbols or subscriptions of a FIX or FX adapter", far=None, costly=ALL)
def fx_subscriptions(count):
    assert subscribe(map(str, range(count))) == count


@case("An FX subscription's id", far=10_000)
def fx_id(size):
    assert subscribe(["i" * size]) == 1


@case("An FX tenor", far=10**6, says="outside 1Y to 50Y")
def tenor(years):
    assert parse_symbol(f"EURUSD{years}Y").far.count == years


@case("Rows of a file of holidays", far=3, costly=ALL, is_heavy=True)
def holidays(count):
    (path := Path("holidays.csv")).write_text("currency,date\n" + "USD,2030-01-02\n" * count)
    assert read_calendars(path)


@case("Clients of `tickplant fx engine`", far=None, says="closed", costly=ALL)
def engine_clients(count):
    with running_engine() as engine, ExitStack() as stack:
        for _ in range(count):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", engine.port), 100))
        with suppress(ConnectionError):
            last.sendall(
                built((35, "A"), (49, "C"), (56, "ENGINE"), (34, 1), (52, format_timestamp(time())), (98, 0), (108, 30))
            )
            if b"35=A" in last.recv(1000):
                return
        raise Past("the connection was closed")


@case("A WebSocket feed's message", far=4, costly=FAR)
def websocket_message(size):
    session, server = Session(parse_uri("ws://127.0.0.1/"), {}, []), ServerProtocol()
    session.flush(server.receive_data)
    server.send_response(server.accept(server.events_received()[0]))
    session.receive(b"".join(server.data_to_send()))
    server.send_binary(bytes(size))
    messages = session.receive(server.data_to_send()[0])
    if session.ending:
        raise Past(session.ending)
    assert messages == [bytes(size)]


@case("Symbols of eight letters whose ids a WebSocket port remembers", far=10, says="too many symbols", costly=FAR)
def websocket_ids(count):
    gaps, symbols = [], [f"{at:8}" for at in range(count)]
    ids = Ids("Trades", True, None, gaps.append)
    ids.repeats(symbols, [1] * count)
    for gap in gaps:
        raise Past(gap)
    assert len(ids.repeats(symbols, [1] * count)) == count


def simulate(*fields):
    with Rig(Path.cwd()) as rig:
        return rig.rows(file=rig.write("a.sbfs", sbfs(custom(*fields))), rows=1)[0]


def listed(name, size):
    return field(
        name, "list", '<ElementType DataTypeName="int"/>' + drawn("ListSize", f'MinValue="{size}" MaxValue="{size}"')
    )


@case("Streams of an `.sbfs` file", far=50, costly=FAR)
def simulated_streams(count):
    (path := Path("a.sbfs")).write_text(sbfs(*[custom(field("v", "int"), name=f"S{at}") for at in range(count)]))
    assert len(read_sbfs(path)[0]) == count


@case("Cases of a simulated field", far=5, costly=ALL)
def simulated_cases(count):
    constant = drawn("Constant", 'ConstantValue="0"')
    listed = "".join(f'<Cases><NamesAndValues Name="a" Value="{at}"/>{constant}</Cases>' for at in range(count))
    inside = f"<ConditionalCases><FieldDependedOn>a</FieldDependedOn>{listed}</ConditionalCases>"
    assert simulate(field("a", "int", constant), field("b", "int", drawn("Conditional", "", inside))) == {
        "a": 0,
        "b": 0,
    }


@case("Elements of a made-up list or text", far=10**6, costly=AT)
def simulated_list(size):
    assert len(simulate(listed("v", size))["v"]) == size


@case("Values of a made-up row", far=10, slack=100, costly=ALL)
def simulated_row(count):
    row = simulate(*[listed(f"v{at}", min(10_000, count - at)) for at in range(0, count, 10_000)])
    assert sum(map(len, row.values())) == count
