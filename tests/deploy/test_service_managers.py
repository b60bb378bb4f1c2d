"""The files of deploy/, before the programs that they are written for."""

import getpass
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import tickplant
from tests.helpers import ROOT, is_gone, running_node, wait_for
from tests.streams.streams import suspended

DEPLOY = ROOT / "deploy"


def program(name):
    if (path := shutil.which(name)) is None:
        is_required = os.environ.get("CI") == "true" and name != "promtool"
        (pytest.fail if is_required else pytest.skip)(f"needs {name}")
    return path


def installed_here(name, folder):
    """The file, with this installation and this folder in place of the usual ones."""
    text = (DEPLOY / name).read_text().replace("/opt/tickplant/venv/bin", str(Path(sys.executable).parent))
    return text.replace("/etc/tickplant", str(folder)).replace("/var/lib/tickplant", str(folder))


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    def analyze(*arguments):
        return subprocess.run([program("systemd-analyze"), *arguments, unit], capture_output=True, text=True)

    (unit := tmp_path / "tickplant.service").write_text(text := installed_here("tickplant.service", tmp_path))
    ran = analyze("verify", "--recursive-errors=no")
    assert (ran.returncode, ran.stdout + ran.stderr) == (0, "")
    assert {"Type=notify", "User=tickplant", "WatchdogSec=60s"} <= set(text.splitlines())
    # Out of 100. A unit that only names a user gets about 90.
    assert (ran := analyze("security", "--offline=yes", "--threshold=25")).returncode == 0, ran.stdout
    unit.write_text(text.replace("WatchdogSec", "WatchdogSeconds"))
    assert analyze("verify", "--recursive-errors=no").returncode


@contextmanager
def manager_at(address):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address.replace("@", "\0"))
        yield manager


def heard_already(manager):
    manager.setblocking(False)
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(manager.recv(1000))
    manager.settimeout(30)
    return messages


def next_news(manager):
    manager.settimeout(30)
    while (message := manager.recv(1000)) == b"WATCHDOG=1":
        pass
    return message


@pytest.fixture(scope="module")
def notifying(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notifying")
    (folder / "tickplant.conf").write_text('tables.Ticks { fields = ["n long"] }')
    with manager_at(address := f"@tickplant-test-{os.getpid()}") as manager:
        environment = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}
        with running_node(folder / "data", 0, folder, "--http-port", "0", http=True, env=environment) as node:
            yield node, manager, next_news(manager)
            node.terminate()
            assert next_news(manager) == b"STOPPING=1"


def test_the_node_says_when_it_is_ready_and_beats_only_while_it_runs(notifying):
    node, manager, first_news = notifying
    assert first_news == f"READY=1\nSTATUS=serving {node.url}".encode()
    with tickplant.connect(node.url) as plant:
        assert not any("NOTIFY_SOCKET" in psutil.Process(row["pid"]).environ() for row in plant.status())
    with suspended(process := psutil.Process(node.pid)):
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        heard_already(manager)
        manager.settimeout(0.3)
        with pytest.raises(TimeoutError):
            manager.recv(1000)
    manager.settimeout(30)
    assert [manager.recv(1000) for _ in range(2)] == [b"WATCHDOG=1"] * 2


def test_the_alert_rules_use_only_metrics_and_labels_that_are_exported(notifying):
    with tickplant.connect(notifying[0].url) as plant:
        plant.publish("Ticks", [(1,)])
    with urlopen(f"{notifying[0].http_url}/metrics") as answer:
        families = text_string_to_metric_families(answer.read().decode())
    exported = {sample.name: set(sample.labels) for family in families for sample in family.samples}
    exported["up"] = {"job", "instance"}
    [group] = yaml.safe_load((DEPLOY / "prometheus-rules.yml").read_text())["groups"]
    for rule in group["rules"]:
        names = re.findall(r"\b(?:tickplant_\w+|up\b)", rule["expr"])
        labels = re.findall(r'(\w+)[=!]~?"', rule["expr"]) + re.findall(r"labels\.(\w+)", str(rule["annotations"]))
        assert names and all(set(labels) <= exported[name] for name in names), rule["alert"]


def test_promtool_accepts_the_rules_and_each_fires():
    for arguments in (["check", "config", DEPLOY / "prometheus.yml"], ["test", "rules", "firing.yml"]):
        ran = subprocess.run([program("promtool"), *arguments], cwd=Path(__file__).parent, capture_output=True)
        assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()


def test_an_embedded_node_does_not_speak_for_its_owner(tmp_path, monkeypatch):
    with tempfile.TemporaryDirectory() as short, manager_at(address := f"{short}/notify") as manager:
        monkeypatch.setenv("NOTIFY_SOCKET", address)
        with tickplant.start(data=tmp_path):
            pass
        assert heard_already(manager) == []


def test_supervisord_runs_the_program_restarts_it_and_stops_it_cleanly(tmp_path):
    def addresses():
        return re.findall(r"^ready (\S+) http", log.read_text(), re.MULTILINE) if log.exists() else []

    (tmp_path / "tickplant.conf").write_text('port = 0\nstreams.Ticks { fields = ["n long"] }')
    text = installed_here("supervisord.conf", tmp_path).replace("user=tickplant", f"user={getpass.getuser()}")
    own = f"stdout_logfile={(log := tmp_path / 'node.log')}\n[supervisord]\nnodaemon=true\nchildlogdir={tmp_path}\n"
    (tmp_path / "supervisord.conf").write_text(text.replace("--http-port 11080", "--http-port 0") + own)
    command = [sys.executable, "-m", "supervisor.supervisord", "-c", "supervisord.conf"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as supervisord:
        try:
            with tickplant.connect(wait_for(addresses)[0]) as plant:
                plant.publish("Ticks", [(1,)])
                actors = [row["pid"] for row in plant.status()]
            [node] = psutil.Process(supervisord.pid).children()
            node.send_signal(signal.SIGKILL)
            with tickplant.connect(wait_for(lambda: addresses()[1:])[0]) as plant:
                assert plant.read("Ticks").to_dicts() == [{"n": 1}]
                actors += [row["pid"] for row in plant.status()]
        finally:
            supervisord.terminate()
    assert "stopped: tickplant (exit status 0)" in (tmp_path / "supervisord.log").read_text()
    assert all(map(is_gone, actors))
