"""A spool as the command, as a node's actor and in a project."""

import json
import os
import shutil
import signal

import pytest

import tickplant
from tests.helpers import ROOT, cli, status_of, wait_for, wait_for_state
from tests.spool.rig import fact, line
from tests.test_docs import blocks
from tickplant.node.checking import check_project
from tickplant.project.problems import Level


def test_the_command_publishes_once_and_fails_for_a_subscriber_who_is_held(rig):
    rig.subscribe()
    rig.subscribe("kirk", "A, Close\nbad")
    rig.publish(fact("A", days_ago=40), fact("B", days_ago=40))
    done = cli(*rig.arguments(), "--once", "--redeliver=spock", "--from=1", "--format=jsonl", url=rig.plant.url)
    assert json.loads(done.stdout) == {"subscriber": "spock", "band": "full", "file": "000000000001.csv", "lines": 1}
    assert done.returncode == 1 and f"kirk is held back: {rig.config}/kirk/groups/G:2: " in done.stderr
    assert "Traceback" not in done.stderr and rig.take() == [line("B", days_ago=40)]


def test_the_commands_preview_needs_no_lock(rig):
    rig.subscribe(lines="/^A, Close")
    rig.publish(fact("A"), fact("B"))
    with rig.publisher():
        done = cli(*rig.arguments(), "--preview", "--format=csv", url=rig.plant.url)
    assert done.stdout.splitlines()[1:] == ["spock,G,1,/^A,Close,7,30,1,1,A,"]


def test_a_nodes_spool_runs_on_and_shows_its_trouble(rig):
    plant, taken = rig.plant, []
    rig.subscribe()
    rig.publish(fact("OLD"))
    plant.create_spool("Out", interval=0.02, start="now", **rig.settings)
    rig.publish(fact("A"))
    wait_for(rig.files)
    os.kill(status_of(plant, "spool/Out")["pid"], signal.SIGKILL)
    rig.subscribe(lines="bad")
    rig.publish(fact("B"))
    status = wait_for(lambda: "G:1" in ((row := status_of(plant, "spool/Out"))["error"] or "") and row)
    assert (status["state"], status["position"], status["lag"]) == ("running", 2, 1)
    rig.subscribe()
    wait_for(lambda: taken.extend(rig.take()) or len(taken) > 1)
    assert taken == [line("A"), line("B")]
    wait_for(lambda: "G:1" not in (status_of(plant, "spool/Out")["error"] or ""))

    assert [each["interval"] for each in plant.spools()] == [0.02]
    with pytest.raises(tickplant.DefinitionError, match="spool/Out is writing to"):
        plant.create_spool("Other", **rig.settings)
    with pytest.raises(tickplant.DefinitionError, match="spool/Out needs"):
        plant.drop(rig.name)
    with pytest.raises(tickplant.Error, match="another publisher"):
        rig.run()


def test_a_scheduled_spool_waits_for_its_time_or_for_a_call(rig):
    rig.subscribe()
    rig.publish(fact("A", days_ago=99))
    rig.plant.create_spool("Out", cron="0 0 29 2 *", **rig.settings)
    assert rig.plant.preview_spool("Out")[0]["examples"] == "A" and rig.files() == []
    assert rig.plant.run_spool("Out") == [
        {"subscriber": "spock", "band": "full", "file": "000000000001.csv", "lines": 1}
    ]
    rig.plant.redeliver("Out", "spock", from_time="2001-01-01")
    with pytest.raises(tickplant.NotFoundError, match="did you mean 'spock'"):
        rig.plant.redeliver("Out", "spok", 0)
    rig.plant.create_spool("Out", cron="* * * * * *", replace=True, **rig.settings)
    wait_for(lambda: len(rig.files()) == 2)
    assert rig.take() == [line("A", days_ago=99)] * 2


def test_a_spool_that_runs_once_stops_or_fails(rig):
    rig.subscribe()
    rig.publish(fact("A"))
    rig.plant.create_spool("Out", once=True, **rig.settings)
    wait_for_state(rig.plant, "spool/Out", "stopped")
    assert rig.take() == [line("A")]
    with rig.publisher(), pytest.raises(tickplant.Error, match="another publisher"):
        rig.plant.start_actor("spool/Out")


def test_the_example_and_the_manual(tmp_path):
    shutil.copytree(ROOT / "examples/spool", project := tmp_path / "spool", ignore=shutil.ignore_patterns("data"))
    conf = project / "tickplant.conf"
    conf.write_text(conf.read_text() + "spools.Customers.settle = 0\n")
    with tickplant.start(project, data=tmp_path / "data", log_level="error") as plant:
        plant.load(project / "facts.csv", "Facts")
        plant.run_spool("Customers")
    low = (project / "data/spool/spock/low/000000000001.csv").read_text()
    assert low == "TopRelation:Futures:Nymex:NG:NG_2024K,Close,03/28/2024,1.771\n"
    assert low in (ROOT / "docs/spool.md").read_text()

    conf.write_text(conf.read_text() + "".join(blocks("docs/spool.md", "hocon")))
    assert not check_project(project).project.problems.of(*Level)
    conf.write_text(conf.read_text() + "spools.Customers.value-field = price\n")
    (problem,) = check_project(project).project.problems.of(*Level)
    assert f":{len(conf.read_text().splitlines())}" in str(problem) and "has no field 'price'" in str(problem)
