from dataclasses import asdict
from types import SimpleNamespace

from tests.limits.table import ALL, AT, Past, all_kept, case
from tickplant.actors.alerts import trigger
from tickplant.actors.alerts.ledger import Ledger, Match
from tickplant.actors.alerts.rule import Rule
from tickplant.project.alerts.spec import AlertSpec

QUERY = "SELECT * FROM T"
HOOK = {"webhook": "http://127.0.0.1:1/never-called"}


def action(**given):
    return AlertSpec("a", QUERY, actions=[given]).actions[0]


@case("Actions of a rule", far=10_000)
def actions(count):
    assert len(AlertSpec("a", QUERY, actions=[{"publish": "Log"}] * count).actions) == count


@case("A text among a rule's settings")
def setting(size):
    assert len(AlertSpec("a", QUERY, message="m" * size).message) == size


@case("A webhook's header", far=1000)
def webhook_header(size):
    assert len(action(**HOOK, headers={"X-Note": "x" * size})["headers"]["X-Note"]) == size


@case("Blocks and lists in an action's `body` or `row`", far=40)
def blocks(count):
    assert len(action(**HOOK, body={"a": [[]] * (count - 2)})["body"]["a"]) == count - 2


@case("Addresses of an email", far=1000)
def addresses(count):
    assert len(action(email=["desk@example.com"] * count)["email"]) == count


class Recorder:
    """Stands for a rule's plant and its writer. It keeps the gaps, the last alert and the count."""

    cursor = None

    def __init__(self, result=(), **settings):
        self.result, self.count, self.last, self.gaps = result, 0, None, []
        self.rule = Rule("a", "identity", 0, asdict(AlertSpec("a", QUERY, **settings)), "")
        self.ledger = Ledger(self, self.rule)

    def writer(self, name, producer):
        return self

    def write(self, rows, cursor):
        self.gaps += [row["Message"] for row in rows if row["Event"] == "gap"]
        self.count, self.last = self.count + len(rows), rows[-1] if rows else self.last

    def flush(self):
        pass

    def query(self, sql, max_rows):
        return self.result

    def fire(self, payload=None):
        self.ledger.fire(Match(None, payload), 0)
        self.ledger.flush()
        return self.last


@case("Alerts of a rule that are raised at once", far=None, costly=ALL)
def raised(count):
    ledger = Recorder().ledger
    ledger.raised = dict.fromkeys(map(str, range(1, count)), ("{}", False))
    ledger.enter(Match("0", "{}"), 0)
    assert len(ledger.raised) == count


@case("An alert's message", far=10)
def message(size):
    all_kept(len(Recorder(message="m" * size).fire()["Message"]), size)


@case("An alert's payload", far=16, says="too large to record")
def payload(size):
    if (alert := Recorder().fire("{}".ljust(size)))["Payload"] is None:
        raise Past(alert["Message"])
    assert len(alert["Payload"]) == size


def run_schedule(times_due, rows):
    """Of a rule that runs each minute, by a clock that stands still."""
    plant = Recorder([{}] * rows, cron="* * * * *")
    minute = 60 * 10**9
    trigger.time_ns = lambda: (30_000_000 + times_due) * minute
    plant.ledger.cursor.mark = 0, 30_000_000 * minute, False
    trigger.ScheduleTrigger(SimpleNamespace(plant=plant, rule=plant.rule, ledger=plant.ledger), None).step()
    for gap in plant.gaps:
        raise Past(gap)
    return plant.count


@case("Rows of a scheduled query", costly=AT)
def scheduled_rows(count):
    assert run_schedule(1, count) == count


@case("Missed times of a schedule that are recorded one by one", far=10_000, says="also missed every time from")
def missed_times(count):
    assert run_schedule(count + 1, 1) == count + 1
