"""Each subscriber gets each change once, whatever befalls the publisher, the folders or the source."""

import itertools
import os
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import tickplant
from tests.helpers import COMMAND, wait_for
from tests.spool.rig import FIELDS, KEY, TODAY, fact, line
from tickplant.actors.spool import logs, watch
from tickplant.actors.spool.outbox import BANDS, FULL, LOW, Mark, Outbox, State, private_folder
from tickplant.actors.spool.redelivery import redeliver
from tickplant.tuples.position import Position


def test_p1_the_spool_is_killed_mid_file_and_restarted(rig):
    count, names = 200_000, ("spock", "kirk")
    for name in names:
        rig.subscribe(name)
    dates = np.full(count, np.datetime64(TODAY, "ns"))
    columns = {"relation": ["X"] * count, "column": ["Close"] * count, "date": dates, "value": np.arange(count) + 0.5}
    rig.plant.publish(rig.name, columns)
    taken = {(name, band): [] for name in names for band in BANDS}

    def is_mid_file():
        return any(private_folder(rig.spool, "kirk").glob("*.part"))

    # The second kill comes between one subscriber's commit and the other's, or just after both.
    for is_time in (lambda: is_mid_file() or rig.files(), lambda: rig.files("kirk")):
        with subprocess.Popen([*COMMAND, *rig.arguments(), "--url", rig.plant.url], stdout=subprocess.DEVNULL) as run:
            try:
                wait_for(is_time)
            finally:
                run.kill()
        for place, lines in taken.items():
            lines += rig.take(*place)
    rig.run()
    expected = [f"X,Close,03/28/2024,{number}.5" for number in range(count)]
    for place, lines in taken.items():
        assert lines + rig.take(*place) == expected
    assert not is_mid_file()


class Disk:
    """Ends the work at its nth step, and knows what a power cut would leave: only what had been synced."""

    def __init__(self, root, patch, steps, error):
        self.root, self.steps, self.error = root, steps, error
        self.contents, self.listings, self.pins = {}, {}, []
        for name in ("fsync", "fdatasync", "rename", "replace", "unlink"):
            patch.setattr(os, name, self.step if name.endswith("sync") else self.before(getattr(os, name)))

    def before(self, function):
        def counted(*arguments, **options):
            self.step()
            return function(*arguments, **options)

        return counted

    def step(self, descriptor=None):
        if (steps := self.steps) is not None:
            self.steps = steps - 1 if steps else None
            if not steps:
                raise self.error
        if descriptor is not None:
            self.pins.append(os.dup(descriptor))  # So that its inode's number is not used again.
            path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
            if path.is_dir():
                self.listings[path] = {each.name: each.is_file() and each.stat().st_ino for each in path.iterdir()}
            else:
                self.contents[path.stat().st_ino] = path.read_bytes()

    def after_power_cut(self, folder, into):
        into.mkdir()
        for name, inode in self.listings.get(folder, {}).items():
            if inode:
                (into / name).write_bytes(self.contents.get(inode, b"torn"))
            else:
                self.after_power_cut(folder / name, into / name)


def publish_numbers(spool):
    outbox = Outbox(spool, "spock")
    outbox.recover()
    try:
        for row in range(outbox.state.mark.row if outbox.state else 0, 2):
            for band in (FULL, LOW):
                outbox.add(band, b"%d\n" % row, 1)
            outbox.commit(State(Mark((Position("s", "i", 0, row + 1),))))
    finally:
        outbox.abandon()


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
@pytest.mark.parametrize("ending", ["interrupt", "disk error", "power cut"])
def test_an_ending_at_any_step_neither_repeats_nor_drops_a_change(tmp_path, ending):
    for steps in itertools.count():
        (spool := tmp_path / str(steps)).mkdir()
        with pytest.MonkeyPatch.context() as patch:
            disk = Disk(spool, patch, steps, OSError(5, "broken") if ending == "disk error" else KeyboardInterrupt())
            try:
                publish_numbers(spool)
                has_ended = False
            except (OSError, KeyboardInterrupt):
                has_ended = True
            disk.steps = None
            if ending == "power cut":
                disk.after_power_cut(spool, spool := tmp_path / f"{steps}-after")
            taken = {FULL: [], LOW: []}
            for is_first in (True, False):
                for band, files in taken.items():
                    for path in sorted((spool / "spock" / band).glob("*.csv")):
                        assert path.with_suffix(".csv.sha256").read_text().endswith(f"{path.name}\n")
                        files.append((path.name, path.read_text()))
                        # What a power cut undoes, the subscriber has not yet taken for good either.
                        os.remove(path) if ending != "power cut" or not is_first else files.pop()
                publish_numbers(spool) if is_first else None
            for each in disk.pins:
                os.close(each)
        assert taken[FULL] == taken[LOW] == [("000000000001.csv", "0\n"), ("000000000002.csv", "1\n")]
        if not has_ended:
            break
    assert steps > 30


def test_a_backlog_goes_in_turns_and_does_not_keep_the_others_waiting(rig, monkeypatch):
    monkeypatch.setattr(logs, "FACTS_PER_TURN", 1)
    rig.subscribe("kirk", "NEW, Close")
    for _ in range(3):
        rig.publish(*(fact("OLD", days_ago=days) for days in range(20_000)))
    rig.run()
    rig.subscribe()
    rig.publish(fact("NEW"))
    with rig.publisher() as publisher:
        turn = publisher.take_turn()
    assert turn.has_more and 0 < turn.lag < 60_000 and rig.take("kirk") == [line("NEW")]
    assert rig.run().lag == 0
    assert rig.take() == [line("OLD", days_ago=days) for days in range(20_000)] * 3 + [line("NEW")]


def test_a_bad_file_holds_back_only_its_subscriber_who_loses_nothing_even_days_later(rig):
    rig.subscribe("kirk")
    rig.subscribe(lines="INTC, Close\n/(, Close", low=1)
    rig.publish(fact("INTC"))
    with rig.publisher() as publisher:
        turn = publisher.take_turn()
    assert list(turn.held) == ["spock"] and turn.held["spock"].startswith(f"{rig.config}/spock/groups/G:2: ")
    assert (turn.lag, rig.take(), rig.take("kirk")) == (1, [], [line("INTC")])
    rig.subscribe(lines="INTC, Close", low=1)
    assert rig.run(today=TODAY + timedelta(5)).held == {}
    assert rig.take() == rig.take(band=LOW) == [line("INTC")] and rig.take("kirk") == []
    rig.publish(fact("INTC"))
    rig.run(today=TODAY + timedelta(5))
    assert (rig.take(), rig.take(band=LOW)) == ([line("INTC")], [])


def test_an_unwritable_folder_holds_back_only_its_subscriber(rig):
    rig.subscribe("kirk")
    rig.subscribe()
    with rig.publisher() as publisher:
        publisher.take_turn()
        (low := rig.spool / "spock/low").rmdir()
        low.write_text("in the way")
        for name in "AB":
            rig.publish(fact(name))
            turn = publisher.take_turn()
            assert list(turn.held) == ["spock"] and str(low) in turn.held["spock"]
            assert rig.take("kirk") == [line(name)]
        low.unlink()
        assert publisher.take_turn().held == {}
    assert [rig.take(band=band) for band in BANDS] == [[line("A"), line("B")]] * 3


def test_edits_apply_without_a_restart(rig):
    rig.subscribe(lines="A, Close")
    with rig.publisher() as publisher:
        for wanted in ("A", "BB"):
            rig.subscribe(lines=f"{wanted}, Close")
            rig.publish(fact("A"), fact("BB"))
            publisher.take_turn()
            assert rig.take() == [line(wanted)]


def test_a_half_saved_edit_loses_nothing(rig, monkeypatch):
    clock = [0]
    monkeypatch.setattr(watch, "monotonic", lambda: clock[0])
    rig.subscribe(lines="A, Close\nB, Close\n")
    with rig.publisher(settle=1000) as publisher:
        for text, waits, is_held in (("", 1000, True), ("A, Close\nB, Cl", 500, False)):
            rig.write("spock/groups/G", text)
            rig.publish(fact("B"))
            assert publisher.take_turn().settling == ["spock"]
            clock[0] += waits
            assert bool(publisher.take_turn().held) == is_held
        rig.write("spock/groups/G", "A, Close\nB, Close\n")
        publisher.take_turn()
        clock[0] += 1000
        publisher.take_turn()
    assert rig.take() == [line("B")] * 2


def test_files_made_under_a_config_that_changed_meanwhile_are_made_again(rig, monkeypatch):
    rig.subscribe(lines="A, Close\n")
    rig.publish(fact("A"), fact("B"))
    with monkeypatch.context() as patch:
        add = Outbox.add
        patch.setattr(Outbox, "add", lambda *given: (rig.subscribe(lines="A, Close\nB, Close\n"), add(*given)))
        assert rig.run().settling == ["spock"]
    assert rig.take() == []
    rig.run()
    assert rig.take() == [line("A"), line("B")]


def test_two_publishers_on_one_spool_folder_are_refused(rig):
    with rig.publisher(), pytest.raises(tickplant.Error, match="another publisher is writing"):
        rig.run()
    assert rig.run().held == {}


def test_a_new_subscriber_starts_at_the_beginning_or_now(rig):
    rig.publish(fact("OLD"))
    rig.subscribe("kirk")
    rig.run()
    (rig.config / "spock").mkdir()
    assert "no .cfg file" in rig.run(start="now").held["spock"]
    rig.publish(fact("NEW"))
    rig.subscribe()
    rig.run(start="now")
    assert (rig.take("kirk"), rig.take()) == ([line("OLD"), line("NEW")], [line("NEW")])


def test_retention_that_passes_a_subscriber_holds_it_until_it_is_moved(bare):
    bare.plant.create_stream(bare.name, FIELDS, retain_bytes=64 << 10, fsync=False)
    bare.subscribe()
    bare.run()

    def is_trimmed():
        bare.publish(*(fact("X", days_ago=days) for days in range(2000)))
        return bare.plant.follow(bare.name).position != first

    first = bare.plant.follow(bare.name).position
    wait_for(is_trimmed)
    assert "removed by retention; say where it goes on" in bare.run().held["spock"] and bare.take() == []
    with pytest.raises(tickplant.PositionError, match="retention"):
        redeliver(bare.plant, bare.spec(), "spock", None, "2001-01-01")
    redeliver(bare.plant, bare.spec(), "spock", "beginning", None)
    assert "retention has removed the rows before it" in bare.run().warnings[0]


def test_a_recreated_source_holds_its_subscribers_until_they_are_moved(rig):
    rig.subscribe()
    rig.publish(fact("A"))
    rig.run()
    rig.plant.drop(rig.name)
    rig.plant.create_stream(rig.name, FIELDS, key=KEY)
    rig.publish(fact("B"), fact("C"))
    assert "recreated" in rig.run().held["spock"]
    redeliver(rig.plant, rig.spec(), "spock", "beginning", None)
    assert rig.run().held == {} and rig.take() == [line("A"), line("B"), line("C")]


def test_a_truncation_is_told_to_those_who_had_the_rows_and_to_no_others(bare):
    bare.plant.create_stream(bare.name, FIELDS, time="date")
    bare.subscribe()
    bare.publish(fact("A", days_ago=2), fact("A"))
    bare.run()
    bare.publish(fact("B", days_ago=2), fact("B"))
    bare.plant.truncate(bare.name, TODAY.isoformat())
    bare.publish(fact("C"))
    bare.subscribe("kirk")
    (warning,) = bare.run().warnings
    assert warning.endswith("see the notices of spock") and not (bare.spool / "kirk/notices").exists()
    notice = (bare.spool / "spock/notices/000000000001.txt").read_text()
    assert "a date from 2024-03-28T00:00:00Z on" in notice and "after it are full/000000000003.csv" in notice
    assert bare.files()[2].read_text() == line("C") + "\n"
    assert bare.take("kirk") == [line("A", days_ago=2), line("B", days_ago=2), line("C")]
    assert bare.take() == [line("A", days_ago=2), line("A"), line("B", days_ago=2), line("C")]
    assert bare.run().warnings == []


def test_redelivery_from_a_row_a_position_or_a_time(rig):
    rig.subscribe()
    rig.subscribe("kirk")
    rig.publish(fact("A"), fact("B"))
    position = rig.plant.read(rig.name).position
    rig.publish(fact("C"))
    rig.publish(fact("D"))
    stored = rig.plant.read(rig.name, details=True).to_dicts()[-1]["_committed"]
    with rig.publisher() as publisher:
        publisher.take_turn()
        rig.take()
        for start, time, names in (
            ("1", None, "BCD"),
            (position, None, "CD"),
            (None, stored, "D"),
            (None, stored + 1, ""),
        ):
            redeliver(rig.plant, rig.spec(), "spock", start, time)
            publisher.take_turn()
            publisher.take_turn()
            assert rig.take() == list(map(line, names))
    rig.run()
    assert rig.take() == [] and len(rig.take("kirk")) == 4
    for name, start, cause in (
        ("spock", 5, "has had 4 rows"),
        ("spok", 0, "did you mean"),
        ("spock", None, "say where"),
    ):
        with pytest.raises(tickplant.Error, match=cause):
            redeliver(rig.plant, rig.spec(), name, start, None)


def test_a_damaged_state_is_reported_and_a_lost_one_overwrites_nothing(rig):
    rig.subscribe()
    rig.publish(fact("A"))
    rig.run()
    state = private_folder(rig.spool, "spock") / "state.json"
    whole = state.read_text()
    for text, cause in (
        (whole.replace('"full": 2', '"full": 1'), "damaged"),
        (whole.replace(": 1,", ": 2,", 1), "newer"),
    ):
        state.write_text(text)
        assert cause in rig.run().held["spock"]
    shutil.rmtree(rig.spool / ".tickplant")
    rig.run()
    assert [path.name for path in rig.files()] == ["000000000001.csv", "000000000002.csv"]
