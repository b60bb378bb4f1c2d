from decimal import Decimal
from pathlib import Path

from tests.limits.shared import with_table
from tests.limits.table import ALL, FAR, all_kept, case
from tests.query.rig import Node, Stream
from tests.storage.logs import entry
from tests.transport import network
from tickplant.client.batching import Batcher
from tickplant.project.specs import StreamSpec
from tickplant.storage.log import body_entry
from tickplant.storage.record import RecordKind
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import decode
from tickplant.tuples.encoding import encode


def round_trip(fields, rows, has_cursor=False):
    """From a writer's input to a reader's rows."""
    schema = StreamSpec("S", fields).schema()
    batcher = Batcher(schema)
    pieces = [batcher.one_piece(RecordKind.UPSERT, rows)] if has_cursor else batcher.pieces(RecordKind.UPSERT, rows)
    batches = [encode(columns[: len(schema.fields)]) for *_, columns in pieces]
    return [row for batch in batches for row in to_dicts(decode(batch, schema.fields), schema.fields)]


@case("The name of a stream, table or anything else", far=10_000)
def name(size):
    assert len(StreamSpec("n" * size, ["a int"]).name) == size


@case("Fields of a stream or a tuple", far=100, costly=FAR)
def fields(count):
    listed = [f"f{at} int" for at in range(count)]
    StreamSpec("S", listed)
    row = {f"f{at}": at for at in range(count)}
    assert round_trip(listed, [row]) == [row]
    assert round_trip([f"t tuple({', '.join(listed)})"], [{"t": row}]) == [{"t": row}]


@case("A field's name", far=10_000)
def field_name(size):
    assert round_trip([f"{'n' * size} int"], [[1]]) == [{"n" * size: 1}]


@case("Nesting of lists and tuples", far=1000)
def type_depth(depth):
    StreamSpec("S", listed := ["v " + "list(" * depth + "int" + ")" * depth])
    value = 1
    for _ in range(depth):
        value = [value]
    assert round_trip(listed, [{"v": value}]) == [{"v": value}]


@case("Digits of a `decimal(n)`", far=10_000, says="digits|range")
def decimal_digits(count, type_="decimal(2)"):
    row = {"v": Decimal("9" * (count - 2) + ".99")}
    assert round_trip([f"v {type_}"], [row]) == [row]


@case("Digits of a `decimal(38, n)`", far=10_000, says="digits|range")
def wide_decimal_digits(count):
    decimal_digits(count, "decimal(38, 2)")


@case("A timestamp's year, from 1677 on", far=4)
def year(number):
    assert round_trip(["t timestamp"], [[f"{number}-01-01T00:00:00Z"]])[0]["t"] > 0


@case("A row", far=8, slack=64, costly=FAR)
def row(size):
    assert round_trip(["v blob"], [[value := bytes(size)]]) == [{"v": value}]


@case("A write with a cursor", far=8, slack=1024, costly=FAR)
def write_with_a_cursor(size):
    count = (size >> 20) + 1
    rows = ([b"%8d" % at + bytes(size // count - 7)] for at in range(count))
    assert len(round_trip(["v blob"], rows, has_cursor=True)) == count


@case("A cursor")
def cursor(size):
    with with_table("Ids") as plant:
        with plant.writer("Ids", producer="cursor") as writer:
            writer.write([], cursor=bytes(size))
        with plant.writer("Ids", producer="cursor") as writer:
            assert writer.cursor == bytes(size)


@case("The name of a producer or a publisher", far=10_000)
def producer_name(size):
    with with_table("Ids") as plant, plant.writer("Ids", producer="p" * size) as writer:
        writer.write([[1]])


@case("The name of a producer or a publisher", far=10_000)
def publisher_name(size):
    with with_table("Ids") as plant:
        plant.publish("Ids", [{"id": 1, "PublisherID": "p" * size}])


@case("Publishers in a write with a cursor", far=20)
def publishers_in_a_write(count):
    with with_table("Ids") as plant, plant.writer("Ids", producer="publishers") as writer:
        writer.write([{"id": 1, "PublisherID": str(at)} for at in range(count)], cursor=b"1")


@case("Publishers that a stream remembers", far=10, costly=ALL)
def publishers(count):
    with with_table(name := f"Published{count}") as plant:
        plant.publish(name, [{"id": 1, "PublisherID": f"{name}-{at}"} for at in range(count)])
        all_kept(len(plant.query(f"SELECT * FROM LVSessionPublishers WHERE Publisher LIKE '{name}-%'")), count)
        plant.drop(name)


@case("Classes of a stream", costly=FAR)
def classes(count):
    assert len(StreamSpec("S", classes={f"C{at}": "n int" for at in range(count)}).schema().classes) == count


@case("A class's name", far=10_000)
def class_name(size):
    assert StreamSpec("S", classes={"C" * size: "n int"}).schema().classes[0].name == "C" * size


@case("Different fields among several classes", far=20)
def fields_of_classes(count):
    listed = {f"C{at}": [f"f{each} int" for each in range(at, min(at + 500, count))] for at in range(0, count, 500)}
    assert len(StreamSpec("S", classes=listed).schema().fields) >= count


@case("Truncations that removed rows, among the rows that a stream keeps", far=None, costly=ALL)
def truncations(count):
    log = network.Stream(Path("stream"), fsync=False).log
    log.commit([entry(*range(count))], 0)
    # All but the last as the stream would plan them.
    rows = range(count - 1, 0, -1)
    log.commit([body_entry(RecordKind.TRUNCATE, {"from_row": row, "first_removed": row}) for row in rows], 0)
    log.commit([log.truncation({"from_row": 0})], 0)
    assert len(log.state.truncations_after(0)) == count


@case("Incidents that a stream remembers", far=5)
def incidents(count):
    log = network.Stream(Path("stream"), fsync=False).log
    log.commit([body_entry(RecordKind.INCIDENT, str(at)) for at in range(count)], 0)
    all_kept(len(log.state.incidents), count)


@case("Indices of a table", far=10)
def indices(count):
    stream = Stream([f"f{at} int" for at in range(count)])
    stream.write([range(count)])
    table = Node(None, stream, indices=[[f"f{at}"] for at in range(count)])
    assert table.query(f"SELECT f1 FROM t WHERE f{count - 1} = {count - 1}") == [(1,)]
