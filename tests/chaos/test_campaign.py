"""One short campaign, and proof that its checker can fail."""

import copy
import shutil
from collections import Counter

import pytest

from tests.chaos import campaign, disk, patches
from tests.chaos.checker import check
from tests.chaos.faults import WEIGHTS

pytestmark = pytest.mark.timeout(300)


def breaches(history):
    return {breach for breach, _ in check(history)}


def followed(history):
    batches = history.of("followed", stream="Trades")
    return Counter((row["writer"], row["n"]) for each in batches for row in each["rows"])


def run_without(safeguard, folder, count, kind, **options):
    history = campaign.run(folder, 1, count, [kind], safeguard, is_whole=False, **options)
    shutil.rmtree(folder / "a")
    return history


# An event, which of them, how to spoil the last such, and what the checker must then find.
FORGERIES = [
    ("stream", {"stream": "Trades", "site": "a"}, lambda each: each["rows"].reverse(), "rows reordered"),
    ("stream", {"stream": "Quotes", "site": "b"}, lambda each: each["rows"].pop(), "replica differs"),
    ("stream", {"stream": "Echo"}, lambda each: each["rows"].pop(), "actor's copy differs"),
    ("stream", {"stream": "LVAlerts"}, lambda each: each["rows"].append(each["rows"][0]), "wrong alert"),
    ("stream", {"stream": "Breaches"}, lambda each: each["rows"].clear(), "wrong delivery"),
    ("stream", {"stream": "file.ErrorOut"}, lambda each: each["rows"].clear(), "loss without a record"),
    ("followed", {"stream": "Trades"}, lambda each: each["rows"][0].update(size=0), "readers disagree"),
    ("followed", {"stream": "Trades"}, lambda each: each["rows"].append(each["rows"][0]), "silent gap or repeat"),
    ("result", {"query": "SELECT * FROM Volume"}, lambda each: each["rows"][0].update(size=0), "wrong result"),
    ("message", {}, lambda each: each.update(number=(0, 0)), "wrong message number"),
    ("file", {}, lambda each: each.update(text=each["text"] * 2), "wrong file"),
    ("ended", {}, lambda each: each.update(pid=0, error="was killed"), "unrelated restart"),
]


def test_every_kind_of_fault_leaves_the_promises_kept_and_a_forged_history_does_not(tmp_path):
    history = campaign.run(tmp_path, 1, len(WEIGHTS))
    assert check(history) == []
    assert {each["kind"] for each in history.of("fault")} == set(WEIGHTS)
    for event, which, spoil, breach in FORGERIES:
        victim = history.of(event, **which)[-1]
        original = copy.deepcopy(victim)
        spoil(victim)
        assert breach in breaches(history)
        victim.update(original)


def test_without_the_fsync_a_power_cut_loses_acknowledged_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "FATES", ["none"])
    history = run_without("fsync", tmp_path, 1, "cut_the_power")
    assert any(breach == "acknowledged row lost" and "synchronous" in detail for breach, detail in check(history))


def test_without_the_repeat_filter_a_lost_acknowledgement_repeats_rows(tmp_path):
    def has_repeat(history):
        return any(times > 1 for times in followed(history).values())

    found = breaches(run_without("repeat-filter", tmp_path, 200, "lose_an_acknowledgement", is_enough=has_repeat))
    assert "row repeated" in found and not found & {"acknowledged row lost", "fenced writer wrote"}


def test_without_the_fencing_a_replaced_writer_writes(tmp_path):
    def has_fenced(history):
        return ("fenced", 0) in followed(history)

    found = breaches(run_without("fencing", tmp_path, 200, "step_the_clock", is_enough=has_fenced))
    assert "fenced writer wrote" in found and "acknowledged row lost" not in found


def test_a_patch_that_no_longer_applies_is_an_error():
    with pytest.raises(RuntimeError, match="no longer applies"):
        patches.checked([("tickplant.storage.log", "no such text", "")])
