"""A node as a whole: its processes, its log and its commands."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import tickplant
from tests.helpers import COMMAND, ROOT, cli, is_gone, running_node, status_of, wait_for, wait_for_state
from tests.supervision.cast import Feed, Probe

LOG_LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z [A-Z]+ +(node|actor|stream|table)/\S+ ")


def family(pid):
    return [each.pid for each in psutil.Process(pid).children(recursive=True)]


def test_s4_a_killed_node_leaves_no_process_behind_and_starts_again(tmp_path):
    with running_node(tmp_path, cwd=ROOT) as node, tickplant.connect(node.url) as plant:
        plant.create_table("Ticks", "n long")
        plant.publish("Ticks", [(0,)])
        child = plant.spawn(Probe, "parent").proxy().start_child().get()
        # Not even one that cannot run may stay, since it holds the log.
        os.kill(status_of(plant, "stream/Ticks")["pid"], signal.SIGSTOP)
        old = family(node.pid)
        assert child in old
        node.kill()
    wait_for(lambda: all(map(is_gone, old)))
    with running_node(tmp_path) as node, tickplant.connect(node.url) as plant:
        plant.publish("Ticks", [(1,)])
        assert plant.read("Ticks").to_dicts() == [{"n": 0}, {"n": 1}]
        assert [row["name"] for row in plant.status()] == ["stream/Ticks", "table/Ticks"]


def test_an_embedded_node_and_its_files_go_when_its_program_is_killed(tmp_path):
    program = "import tickplant; tickplant.start().create_stream('S', 'n long'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-P", "-c", program], **pipes) as owner:
        owner.stdout.readline()
        processes = family(owner.pid)
        assert len(processes) == 3 and list(tmp_path.iterdir())
        owner.kill()
    wait_for(lambda: all(map(is_gone, processes)))
    assert list(tmp_path.iterdir()) == []


def test_a_second_node_on_one_folder_or_port_is_refused_and_the_first_serves_on(tmp_path):
    with tickplant.start(data=tmp_path / "a") as plant:
        with pytest.raises(tickplant.UnavailableError, match="another node is using"):
            tickplant.start(data=tmp_path / "a")
        done = cli("run", "--data", tmp_path / "b", "--port", plant.url.rpartition(":")[2])
        assert (done.returncode, done.stdout) == (1, "")
        assert re.fullmatch(r"tickplant: cannot listen .* choose another with --port\n", done.stderr)
        plant.create_stream("S", "n long")


def test_a_port_out_of_range_is_refused():
    with pytest.raises(tickplant.DefinitionError, match="0 to 65535"):
        tickplant.start(port=70_000)


@pytest.mark.parametrize("signal_", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
@pytest.mark.slow
def test_a_signal_stops_actors_in_reverse_and_before_the_streams_that_they_write_to(tmp_path, journal, signal_):
    def heed_hangups():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with running_node(tmp_path / "data", 0, "--host", "localhost", cwd=ROOT, preexec_fn=heed_hangups) as node:
        with tickplant.connect(node.url) as plant:
            for name in "ab":
                plant.spawn(Probe, name, args=[str(journal.path)])
            # It makes its stream, which is therefore younger than it.
            plant.spawn(Feed, "feed")
        processes = family(node.pid)
        node.send_signal(signal_)
        assert (node.wait(), node.stdout.read()) == (0, "")
        assert all(map(is_gone, processes))
    assert journal()[2:] == ["stop b", "stop a"]
    with tickplant.start(data=tmp_path / "data") as plant:
        assert plant.read("Farewells").to_dicts() == [{"word": "goodbye"}]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with (
        (folder / "log").open("w") as log,
        running_node(folder / "data", 0, "--node", "london", cwd=ROOT, stderr=log) as node,
        tickplant.connect(node.url) as plant,
    ):
        plant.log = lambda: Path(log.name).read_text()
        yield plant


def test_each_actor_has_its_own_level(served):
    levels = {"quiet": "off", "usual": None, "loud": "trace"}
    for name, level in levels.items():
        served.spawn(Probe, name, log_level=level).proxy().say("hello").get()
    assert re.findall(r"actor/(\w+) hello at (\w+)", served.log()) == [
        ("usual", "info"),
        ("usual", "warning"),
        ("loud", "debug"),
        ("loud", "info"),
        ("loud", "warning"),
    ]
    assert re.findall(r"TRACE +actor/(\w+)", served.log()) == ["loud"]
    assert cli("log-level", "quiet", "warning", url=served.url).returncode == 0
    served.lookup("quiet").proxy().say("changed").get()
    served.restart_actor("quiet")
    served.lookup("quiet").proxy().say("restarted").get()
    assert re.findall(r"actor/quiet (\w+ at \w+)", served.log()) == ["changed at warning", "restarted at warning"]


def test_every_log_line_names_its_actor_even_in_tracebacks_and_crashes(served):
    probe = served.spawn(Probe, "crasher", hang_timeout=1).proxy()
    probe.fail_in_a_thread().get()
    probe.on_receive.defer("crash")
    probe.pid().get()
    for count, fault in enumerate([probe.segfault, lambda: probe.block_until("/nowhere")], 2):
        fault()
        wait_for(lambda: status_of(served, "actor/crasher")["restarts"] == count)  # noqa: B023
        wait_for_state(served, "actor/crasher", "running")
    lines = served.log().splitlines()
    assert [line for line in lines if not LOG_LINE.match(line)] == []
    own = "\n".join(line for line in lines if line.split()[2] == "actor/crasher")
    for expected in ("ZeroDivisionError", "RuntimeError: told to crash", "in segfault", "in block_until"):
        assert expected in own


def test_the_commands_show_stop_start_and_restart_an_actor(served):
    served.create_table("Quotes", "symbol string", "symbol")
    served.publish("Quotes", [("A",), ("B",)])
    served.query("SELECT * FROM Quotes")
    rows = map(json.loads, cli("status", "--format", "jsonl", url=served.url).stdout.splitlines())
    row = next(row for row in rows if row["name"] == "table/Quotes")
    expected = {"kind": "table", "node": "london", "state": "running", "restarts": 0, "position": 2, "lag": 0}
    assert row == expected | {"name": "table/Quotes", "pid": row["pid"], "error": None}
    pids = [row["pid"]]
    for command, state in [("stop", "stopped"), ("start", "running"), ("restart", "running")]:
        assert cli(command, "table/Quotes", "--url", served.url).returncode == 0
        row = status_of(served, "table/Quotes")
        assert row["state"] == state
        pids.append(row["pid"])
    assert len(set(pids)) == 4
    assert len(served.query("SELECT * FROM Quotes")) == 2


@pytest.mark.parametrize(
    ("name", "message"), [("table/Trade", "did you mean 'table/Trades'"), ("Trades", "give the full name")]
)
def test_a_wrong_name_is_one_line_with_the_remedy(served, name, message):
    served.create_table("Trades", "n long")
    done = cli("restart", name, url=served.url)
    assert done.returncode == 1
    assert message in done.stderr and done.stderr.count("\n") == 1


def test_the_demo_prints_uncrossed_best_prices():
    done = cli("demo", "--duration", 0)
    assert done.returncode == 0
    assert "Open http://127.0.0.1:" in done.stderr and "WARNING" not in done.stderr
    header, *rows = [line.split() for line in done.stdout.strip().splitlines()]
    assert header == ["symbol", "bid", "ask", "spread", "venues", "time"]
    assert rows and all(float(row[1]) < float(row[2]) and row[4] == "5" for row in rows)


@pytest.mark.slow
def test_the_demo_redraws_a_terminal_and_tidies_up_on_ctrl_c():
    ours, theirs = os.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "env": os.environ | {"TERM": "xterm", "COLUMNS": "120"}}

    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*COMMAND, "demo"], stderr=subprocess.PIPE, preexec_fn=heed_interrupts, **terminal) as demo:
        os.close(theirs)
        try:
            screen = b""
            while screen.count(b"USDJPY") < 2:
                screen += os.read(ours, 1 << 16)
            processes = family(demo.pid)
        finally:
            demo.send_signal(signal.SIGINT)
            # It cannot end while the terminal is full.
            with suppress(OSError):
                while os.read(ours, 1 << 16):
                    pass
            os.close(ours)
        assert b"Traceback" not in demo.stderr.read()
    assert b"Best prices" in screen and b"Open http://127.0.0.1:" in screen
    assert all(map(is_gone, processes))
