"""Runs each attempt that it is sent in a fork of its own, with caps on memory and CPU time, and prints the outcome."""

import json
import os
import resource
import signal
import sys
import tempfile
import traceback

import psutil

import tickplant
from tests.limits import cases  # noqa: F401
from tests.limits.table import CASES, Past


def cap(seconds, megabytes, held=0):
    """Children inherit both, each for itself."""
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_DATA, (most := held + (megabytes << 20), most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def outcome_of(attempt, size):
    try:
        attempt(size)
    except (tickplant.Error, Past) as error:
        return "refused", str(error)[:5000]
    except BaseException:
        return "broke", traceback.format_exc()[-3000:]
    return "worked", ""


def in_a_fork(what, index, size, seconds, megabytes):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as report:
        if not (pid := os.fork()):
            try:
                os.dup2(2, 1)
                os.chdir(folder)
                cap(seconds, megabytes, psutil.Process().memory_info().data)
                json.dump(outcome_of(CASES[what][index].attempt, size), report)
                report.flush()
            finally:
                os._exit(0)
        _, status, used = os.wait4(pid, 0)
        report.seek(0)
        outcome = ("broke", signal.strsignal(os.WTERMSIG(status))) if os.WIFSIGNALED(status) else json.load(report)
    return [*outcome, used.ru_utime + used.ru_stime]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(in_a_fork(*json.loads(line))), flush=True)
