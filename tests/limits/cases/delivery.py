from pathlib import Path

from tests.limits.table import ALL, FAR, case
from tests.projects.projects import write
from tickplant.node.compiler import Compiler
from tickplant.node.contents import Contents
from tickplant.node.draft import Draft
from tickplant.node.jobs import define_job
from tickplant.project.feeds import FeedSpec
from tickplant.project.replication.checking import replication_spec
from tickplant.project.spool.subscriptions import read_subscription, subscribers_in


@case("Alert rules, replications, feeds and spools, on all nodes together", far=None, costly=ALL)
def jobs(count):
    draft = Draft(Contents(folder=Path.cwd()), Compiler())
    draft.define_stream("S", {"fields": ["user string"]})
    for at in range(count):
        define_job(draft, "feed", f"f{at}", {"stream": "S", "user": "user"})
    assert len(draft.contents.jobs) == count


def replication(**settings):
    return replication_spec({"source_url": "tcp://127.0.0.1:1"} | settings, Path.cwd())


@case("Pairs of a replication")
def pairs(count):
    assert len(replication(streams=[f"S{at}" for at in range(count)]).pairs) == count


@case("Instruments of a replication", far=10, costly=FAR)
def instruments(count):
    assert len(replication(source_stream="S", instruments=[f"I{at}" for at in range(count)]).instruments) == count


@case("Those instruments' names, in all", far=10, costly=FAR)
def instrument_bytes(size):
    names = [f"I{at}".ljust(min(100, size - at), "x")[: size - at] for at in range(0, size, 100)]
    assert sum(map(len, replication(source_stream="S", instruments=names).instruments)) == size


@case("A feed's `replay-limit`")
def replay_limit(count):
    assert FeedSpec("S", "user", replay_limit=count).replay_limit == count


@case("Weeks that a feed keeps")
def keep_weeks(count):
    assert FeedSpec("S", "user", keep_weeks=count).keep_weeks == count


@case("Subscribers of a spool", far=4, costly=FAR)
def subscribers(count):
    for at in range(count):
        Path(f"s{at}").mkdir()
    assert len(subscribers_in(Path.cwd())) == count


def wishes(lines):
    folder = write(Path.cwd(), {"a.cfg": "G, 7, 30", "groups/G": "\n".join(lines)})
    return read_subscription(folder).groups["G"].wishes


@case("Patterns of a subscriber", far=10, costly=ALL)
def patterns(count):
    assert len(wishes(f"/^A{at}.*, Close" for at in range(count))) == count


@case("A line of a cfg or group file", far=30)
def group_line(size):
    assert len(wishes([", Close".rjust(size, "A")])) == 1
