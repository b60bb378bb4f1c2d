"""Each rule and example of the publisher's manual, and the boundaries that it leaves open."""

import random
import re
import subprocess
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.spool.rig import FIELDS, KEY, fact, line
from tickplant.actors.spool import routing
from tickplant.actors.spool.matching import Matcher


def test_each_subscriber_has_a_folder_of_cfg_files_that_name_groups(rig):
    rig.write("spock/groups/O_NET_ALL", "INTC, Close\nSUNW, Volume\n")
    rig.write("spock/groups/TEST", "IBM, Close\n")
    rig.write("spock/groups/TEST2", "MSFT, Close\n")
    rig.write("spock/groups/UNUSED", "AAPL, Close\n")
    rig.write("spock/spock_o_rack_net.cfg", "O_NET_ALL, 7, 30\nTEST, 7, 30\n")
    rig.write("spock/more.cfg", "TEST2, 7, 30\n")
    rig.subscribe("kirk", "AAPL, Close")
    rig.publish(*(fact(name) for name in ("INTC", "IBM", "MSFT", "AAPL")))
    assert rig.run().held == {}
    assert sorted(each.name for each in (rig.spool / "spock").iterdir()) == ["full", "high", "low"]
    assert rig.take() == [line("INTC"), line("IBM"), line("MSFT")]
    assert rig.take("kirk") == [line("AAPL")]


def test_a_line_pairs_one_relation_with_one_column(rig):
    rig.subscribe(lines="INTC, Close\nSUNW, Volume\n")
    rig.publish(*(fact(name, column) for name in ("INTC", "SUNW", "INTCX") for column in ("Close", "Volume")))
    rig.run()
    assert rig.take() == [line("INTC", "Close"), line("SUNW", "Volume")]


@pytest.mark.parametrize(("low", "high"), [(7, 30), (3, 20), (0, 0)])
def test_day_n_is_in_a_band_and_day_n_plus_one_is_not(rig, low, high):
    rig.subscribe(low=low, high=high)
    rig.publish(*(fact("INTC", days_ago=days) for days in range(-2, 40)))
    rig.run()
    for band, last in (("low", low), ("high", high), ("full", 39)):
        assert rig.take(band=band) == [line("INTC", days_ago=days) for days in range(-2, last + 1)]


def test_a_refresh_of_all_history_floods_only_the_full_band(rig):
    rig.subscribe(low=3, high=20)
    for _ in range(2):
        rig.publish(*(fact("INTC", days_ago=days) for days in range(2000)))
        rig.run()
        assert [len(rig.take(band=band)) for band in ("full", "high", "low")] == [2000, 21, 4]


NYMEX = "TopRelation:Futures:Nymex"
RELATIONS = ["NG", "NG_2008F", "XNG_1", f"{NYMEX}:NG:NG_2008G", f"{NYMEX}:CL:CL_2008F", "CL_2008G", "NG_1:Other", "AAB"]
LINES = {
    "one slash matches the name": ("/^NG_.*$", ["NG_2008F", f"{NYMEX}:NG:NG_2008G"]),
    "two slashes match the path": (f"//{NYMEX}:CL:CL_.*", [f"{NYMEX}:CL:CL_2008F"]),
    "a pattern is a search": ("/NG_", ["NG_2008F", "XNG_1", f"{NYMEX}:NG:NG_2008G"]),
    "one slash does not see the path": ("/Nymex", []),
    "a bare name is its own path": ("//^CL_", ["CL_2008G"]),
    "a pattern may hold commas": ("/^A{1,2}B[,]?$", ["AAB"]),
    "a name is found under any path": ("CL_2008F", [f"{NYMEX}:CL:CL_2008F"]),
    "a path is found whole": (f"{NYMEX}:NG:NG_2008G", [f"{NYMEX}:NG:NG_2008G"]),
    "a name is no pattern": ("NG.*", []),
}


@pytest.mark.parametrize("rule", LINES)
def test_relations(rig, rule):
    rig.subscribe(lines=f"{LINES[rule][0]}, Close")
    rig.publish(*(fact(name, column) for name in RELATIONS for column in ("Close", "Open")))
    rig.run()
    assert rig.take() == [line(name) for name in LINES[rule][1]]


def test_all_means_every_column_of_the_relation(rig):
    rig.subscribe(lines="NG_2008F, [[all]]")
    rig.publish(fact("NG_2008F", "Open"), fact("NG_2008G", "Open"), fact("NG_2008F", "Volume"))
    rig.run()
    assert rig.take() == [line("NG_2008F", "Open"), line("NG_2008F", "Volume")]


def test_a_change_that_several_groups_match_comes_once_under_the_widest_days(rig):
    rig.write("spock/groups/A", "INTC, Close\nINTC, Close\n/^IN, Close")
    rig.write("spock/groups/B", "/., [[all]]")
    rig.write("spock/a.cfg", "A, 5, 6\nB, 1, 9\nA, 2, 2")
    rig.publish(*(fact(name, days_ago=days) for name in ("INTC", "IBM") for days in range(12)))
    rig.run()
    for band, intc, ibm in (("full", 12, 12), ("high", 10, 10), ("low", 6, 2)):
        expected = [
            line(name, days_ago=days) for name, count in (("INTC", intc), ("IBM", ibm)) for days in range(count)
        ]
        assert rig.take(band=band) == expected


def test_published_changes_are_not_published_again(rig):
    rig.subscribe()
    for value in (1.5, 2.5):
        rig.publish(fact("INTC", value=value))
        rig.run()
        rig.run()
    assert [path.name for path in rig.files()] == ["000000000001.csv", "000000000002.csv"]
    checksums = [f"{path.name}.sha256" for path in rig.files()]
    subprocess.run(["sha256sum", "--check", "--quiet", *checksums], cwd=rig.spool / "spock/full", check=True)
    assert rig.take() == [line("INTC", value=1.5), line("INTC", value=2.5)]


def test_two_publishers_on_one_source_take_nothing_from_each_other(rig, tmp_path):
    rig.subscribe()
    first, second = rig.spool, tmp_path / "second"
    for name, folder in (("A", first), ("B", second), ("C", first)):
        rig.publish(fact(name))
        rig.run(spool=folder)
    rig.run(spool=second)
    for rig.spool in (first, second):
        assert rig.take() == [line("A"), line("B"), line("C")]


def test_a_continuous_contract_is_published_though_it_is_computed(bare):
    bare.plant.create_table("Contracts", FIELDS, KEY)
    query = """SELECT 'NG' AS relation, `column`, date, arg_min(value, Contracts.relation) AS value
        FROM Contracts GROUP BY `column`, date"""
    bare.plant.create_table(bare.name, query=query)
    bare.subscribe(lines="NG, Close")
    bare.plant.publish("Contracts", [fact("NG_2008G", value=8.5), fact("NG_2008F", value=7.5)])
    bare.run()
    assert bare.take() == [line("NG", value=7.5)]


@pytest.mark.parametrize("tz", ["Pacific/Kiritimati", "Etc/GMT+12"])
def test_today_is_the_zones_day(rig, tz):
    """One of the two is always on another day than UTC."""
    rig.subscribe(low=0)
    before = datetime.now(ZoneInfo(tz)).date()
    days = [before + timedelta(each) for each in (-1, 0, 1)]
    rig.publish(*(("X", "Close", day.isoformat(), 1) for day in days))
    rig.run(today=None, tz=tz)
    first = rig.take(band="low")[0]
    assert first in {f"X,Close,{day:%m/%d/%Y},1.0" for day in (before, datetime.now(ZoneInfo(tz)).date())}


def test_times_go_by_the_zone_and_daily_facts_stay_on_their_day(rig):
    rig.subscribe(low=0)
    expected = {
        "2024-03-28T00:00Z": "03/28/2024",
        "2024-03-28T00:00-04:00": "03/28/2024",
        "2024-03-28T03:59Z": "03/27/2024 23:59",
        "2024-03-28T13:30:10Z": "03/28/2024 09:30:10",
        "2024-03-28T13:30:00.000000001Z": "03/28/2024 09:30:00.000000001",
        "2023-11-05T05:30Z": "11/05/2023 01:30-0400",
        "2023-11-05T06:30Z": "11/05/2023 01:30-0500",
        "1929-10-29T00:00Z": "10/29/1929",
    }
    rig.publish(*(("X", "Close", time, 1) for time in expected))
    rig.run(tz="America/New_York")
    assert rig.take() == [f"X,Close,{text},1.0" for text in expected.values()]
    assert rig.take(band="low") == [f"X,Close,{text},1.0" for text in expected.values() if text[:5] == "03/28"]


def test_intraday_gives_midnight_its_time(rig):
    rig.subscribe()
    rig.publish(*(("X", "Bid", datetime(2024, 3, 28, hour, tzinfo=UTC), 1) for hour in (0, 4)))
    rig.run(tz="America/New_York", intraday=True)
    assert rig.take() == ["X,Bid,03/27/2024 20:00,1.0", "X,Bid,03/28/2024 00:00,1.0"]


def test_a_slip_of_letter_case_is_reported(rig):
    rig.subscribe("spock", "intc, Close")
    rig.subscribe("kirk", "INTC, close")
    rig.publish(fact("INTC"))
    assert sorted(rig.run().warnings) == [
        "kirk asks for the column 'close', which is not 'Close', and letter case matters",
        "spock asks for 'intc', which is not 'INTC', and letter case matters",
    ]


def test_a_relation_is_matched_once_however_many_facts_it_has(rig, monkeypatch):
    asked, tags = [], Matcher.tags
    monkeypatch.setattr(Matcher, "tags", lambda self, path: asked.append(path) or tags(self, path))
    rig.subscribe()
    with rig.publisher() as publisher:
        for _ in range(2):
            rig.publish(*(fact(name, column, days) for name in "AB" for column in "xy" for days in range(5)))
            publisher.take_turn()
    assert asked == ["A", "B"]


@pytest.mark.parametrize("seed", range(3))
def test_random_subscriptions_against_a_line_by_line_reading(rig, seed, monkeypatch):
    # So that the cache overflows.
    monkeypatch.setattr(routing, "_MOST_RELATIONS", 1)
    monkeypatch.setattr(routing, "FACTS_PER_PAGE", 12)
    pick = random.Random(seed)
    names = [f"{path}{a}{b}" for path in ("", "T:A:", "T:B:") for a in "ABC" for b in "AB"]
    choices = [*names, "/A", "/^B", "/B$", "//^T:A", "//:B", "//^A", "/^(A|C){1,2}$"]

    def is_match(given, path):
        name = path.split(":")[-1]
        if given.startswith("/"):
            return re.search(given.lstrip("/"), path if given.startswith("//") else name)
        return given in (name, path)

    lines = {name: [] for name in ("spock", "kirk", "sulu")}
    for name, own in lines.items():
        for group in "XYZ":
            days = sorted(pick.choices(range(8), k=2))
            pairs = [(pick.choice(choices), pick.choice(["a", "b", "[[all]]"])) for _ in range(3)]
            rig.write(f"{name}/groups/{group}", "\n".join(map(", ".join, pairs)))
            rig.write(f"{name}/{group}.cfg", f"{group}, {days[0]}, {days[1]}")
            own += [(*pair, {"low": days[0], "high": days[1], "full": 99}) for pair in pairs]
    facts = [(pick.choice(names), pick.choice("abc"), pick.randrange(10), float(at)) for at in range(96)]
    with rig.publisher() as publisher:
        for at in range(0, len(facts), 12):
            rig.publish(*(fact(*each) for each in facts[at : at + 12]))
            publisher.take_turn()
    for name, band in [(name, band) for name in lines for band in ("full", "high", "low")]:
        assert rig.take(name, band) == [
            line(path, column, age, value)
            for path, column, age, value in facts
            if any(is_match(a, path) and b in (column, "[[all]]") and age <= days[band] for a, b, days in lines[name])
        ]
