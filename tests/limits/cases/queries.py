from contextlib import ExitStack

from tests.limits.shared import with_table
from tests.limits.table import ALL, FAR, case
from tests.query.rig import Node, Stream, table_of
from tickplant.query.parser import parse_rule


def select(items, value="a", rest=""):
    return table_of("n long, s string, t timestamp", [(1, value, 0)]).query(f"SELECT {items} FROM t{rest}")


@case("A query or a field rule", costly=FAR)
def query_length(size):
    text = "x" * (size - len("SELECT '' FROM t"))
    assert select(f"'{text}'") == [(text,)]


@case("A query or a field rule", costly=FAR)
def rule_length(size):
    assert len(parse_rule(f"'{'x' * (size - 2)}'").value) == size - 2


@case("Nesting of an expression", far=40, costly=FAR)
def nested_calls(depth):
    assert select("abs(" * (depth - 1) + "n" + ")" * (depth - 1)) == [(1,)]


@case("Nesting of an expression", far=40, costly=FAR)
def chained_operators(depth):
    assert select("+".join(["n"] * depth)) == [(depth,)]


@case("Terms of a query; a list of literals after `IN` is one", far=4, costly=ALL)
def terms(count):
    assert select(f"coalesce({','.join(['n'] * (count - 1))})") == [(1,)]


@case("Columns of a result", far=3, costly=ALL)
def columns(count):
    assert select(",".join(f"n AS c{at}" for at in range(count))) == [(1,) * count]


@case("Joins of a query", far=20)
def joins(count):
    (stream := Stream("id long", ("id",))).write([(1,)])
    sql = "SELECT t.id FROM t" + "".join(f" JOIN t u{at} ON u{at}.id = t.id" for at in range(count))
    assert Node(sql, *[stream] * (count + 1)).query() == [(1,)]


@case("A row of a result", far=50, slack=1024, costly=FAR)
def result_row(size):
    count = max(size >> 20, 1)
    value = "x" * -(-size // count)
    assert select(",".join(f"s AS c{at}" for at in range(count)), value) == [(value,) * count]


@case("A text that a function makes", far=4, says="too long")
def computed_text(size):
    assert select("length(upper(s))", "a" * size) == [(size,)]


@case("A text that a function makes", far=100_000, says="too long")
def replaced_text(size):
    runs, rest = divmod(size, 1 << 16)
    assert select(f"length(replace(s, 'a', '{'b' * (1 << 16)}'))", "a" * runs + "c" * rest) == [(size,)]


@case("A bucket's width")
def bucket(days):
    [(start,)] = select(f"time_bucket(days({days}), t)")
    assert -days * 86_400 * 10**9 < start <= 0


@case("Places of `round`", far=10**9)
def places(count):
    assert select(f"round(n, {count})") == [(1,)]


@case("Joins and queries on streams that run at once, apart from tables", far=None, costly=ALL, is_heavy=True)
def query_processes(count):
    with with_table("Ids") as plant, ExitStack() as stack:
        for at in range(count):
            stack.enter_context(plant.live(f"SELECT a.id + {at} AS n FROM Ids a JOIN Ids b ON a.id = b.id")).next()
