"""What an idle actor weighs, and how soon a killed one serves again, beside supervisord."""

import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import psutil
import pykka

import tickplant
from benchmarks import end_to_end, results
from benchmarks.echo import Echo
from benchmarks.results import Row

# Past the time after which either supervisor counts a process as having started well.
_STEADY_SECONDS = 1.2

# Far less to start than an actor: no imports but the socket's.
_ECHO = """
import os, socket, sys
os.path.exists(sys.argv[1]) and os.unlink(sys.argv[1])
server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
while True:
    with server.accept()[0] as client:
        client.send(str(os.getpid()).encode())
"""
# With no http server section, supervisord listens nowhere.
_CONFIGURATION = """
[supervisord]
nodaemon=true
silent=true
logfile={folder}/log
pidfile={folder}/pid
childlogdir={folder}
[program:echo]
command={python} -S {folder}/echo.py {folder}/socket
autorestart=true
"""


def run(rounds: int, share: float) -> Iterator[Row]:
    with end_to_end.node() as plant:
        for kind, size in idle_megabytes(plant).items():
            yield Row(f"An idle {kind}", size, "MB", under=12)
        ours = our_restart_seconds(plant, rounds)
    results.versions["supervisord"] = version("supervisor")
    peers = {"supervisord": supervisord_restart_seconds(rounds) * 1e3}
    yield Row("From SIGKILL to serving again", ours * 1e3, "ms", peers, at_most=0.1, is_headline=True)


def idle_megabytes(plant: tickplant.Plant) -> dict[str, float]:
    """Proportional set size, with only these three on the node to share pages with."""
    plant.create_table("Idle", ["key long"], ["key"])
    plant.query("SELECT * FROM Idle")
    plant.spawn(Echo, name="idle").ask(None)
    sizes = {row["kind"]: psutil.Process(row["pid"]).memory_full_info().pss / 1e6 for row in plant.status()}
    plant.drop("actor/idle")
    plant.drop("Idle")
    return sizes


def our_restart_seconds(plant: tickplant.Plant, kills: int) -> float:
    echo = plant.spawn(Echo, name="echo")

    def ask() -> int | None:
        try:
            return int(echo.ask(None))
        except pykka.ActorDeadError:
            return None

    seconds = _median_restart(ask, kills)
    plant.drop("echo")
    return seconds


def supervisord_restart_seconds(kills: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "echo.py").write_text(_ECHO)
        Path(folder, "conf").write_text(_CONFIGURATION.format(folder=folder, python=sys.executable))

        def ask() -> int | None:
            try:
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect(f"{folder}/socket")
                    return int(client.recv(32))
            except (OSError, ValueError):
                time.sleep(0.001)
                return None

        with subprocess.Popen([sys.executable, "-m", "supervisor.supervisord", "-c", f"{folder}/conf"]) as supervisord:
            try:
                return _median_restart(ask, kills)
            finally:
                supervisord.terminate()


def _median_restart(ask: Callable[[], int | None], kills: int) -> float:
    def next_pid(old: int | None) -> int:
        while (pid := ask()) is None or pid == old:
            pass
        return pid

    pid, taken = next_pid(None), []
    for _ in range(kills):
        time.sleep(_STEADY_SECONDS)
        started = time.perf_counter()
        os.kill(pid, signal.SIGKILL)
        pid = next_pid(pid)
        taken.append(time.perf_counter() - started)
    return statistics.median(taken)
