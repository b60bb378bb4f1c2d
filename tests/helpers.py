"""What tests of real processes have in common."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-P", "-m", "tickplant.cli"]


def wait_for(condition, timeout=30):
    """Returns the condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still false after {timeout} s"
        # Asking takes the processor from what is being waited for.
        time.sleep(min(0.005 + waited / 8, 0.1))
    return value


def status_of(plant, name):
    return next(row for row in plant.status() if row["name"] == name)


def wait_for_state(plant, name, state):
    return wait_for(lambda: (row := status_of(plant, name))["state"] == state and row)


def kill_and_await_successor(plant, name, sig=signal.SIGKILL):
    pid = wait_for_state(plant, name, "running")["pid"]
    os.kill(pid, sig)
    return wait_for(lambda: (row := status_of(plant, name))["state"] == "running" and row["pid"] != pid and row)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def cli(*args, url=None, **options):
    environment = os.environ | ({"TICKPLANT_URL": url} if url else {})
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, env=environment, **options)


@contextmanager
def running_node(data, port=0, *args, http=False, **options):
    """A `tickplant run` process, with its address as `.url`, and with `http` its gateway's as `.http_url`."""
    command = [*COMMAND, "run", "--data", str(data), "--port", str(port), *([] if http else ["--no-http"]), *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as node:
        try:
            word, node.url, *rest = node.stdout.readline().split()
            assert (word, len(rest)) == ("ready", http)
            node.http_url = rest[0] if http else None
            yield node
        finally:
            node.terminate()


def shared_file(relative):
    """A public data file that is kept beside the checkout, not in it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs ../shared/{relative}")
    return path
