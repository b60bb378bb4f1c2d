"""The node's side of its actors' processes: launching them, watching their health and ending them."""

from __future__ import annotations

import itertools
import logging
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import msgpack
import psutil

from tickplant.supervision.control import LAUNCH_NUMBER, Channel, Pulse, memory_file
from tickplant.supervision.specs import Ending
from tickplant.transport.reactor import Reactor

_CHECK_SECONDS = 0.25
# An idle actor's loop turns at least twice in this time.
_QUIET_SECONDS = 1.0
_STOPPED_SECONDS = 2.0
_START_SECONDS = 60.0
_STOP_SECONDS = 5.0
# With hundreds, the node and the zygote would each fill the socket to the other, and wait for ever.
_MAX_UNANSWERED_LAUNCHES = 16

log = logging.getLogger(__name__)


class Process:
    """One run of one actor."""

    def __init__(self, orders: bytes, hang_timeout: float, on_news: Callable[[Process, str], None]) -> None:
        self.pid: int | None = None
        self.address: tuple[str, int] | None = None
        self.notice: str | None = None
        self.can_suspend = self.is_suspended = False
        self.ending = Ending.CRASH
        self.error: str | None = None
        self.traceback = ""
        self.on_news = on_news
        self.has_zygote = True
        self._hang_timeout = hang_timeout
        self._beats = 0
        self._quiet_seconds = self._stopped_seconds = 0.0
        self._seconds_to_live: float | None = None
        with ExitStack() as on_failure:

            def opened(descriptor: int) -> int:
                on_failure.callback(os.close, descriptor)
                return descriptor

            ours, theirs = map(on_failure.enter_context, socket.socketpair())
            lifeline, self._lifeline = map(opened, os.pipe())
            self.pulse = Pulse(pulse := opened(Pulse.new_descriptor()))
            orders_file = memory_file(orders)
            on_failure.pop_all()
        self.control = Channel(ours)
        self.child_ends = [theirs.detach(), lifeline, pulse, orders_file]

    def close_child_ends(self) -> None:
        while self.child_ends:
            os.close(self.child_ends.pop())

    def stop(self) -> None:
        self.control.send("stop")
        # One that has not started cannot hear, and has nothing to put away.
        self._seconds_to_live = _STOP_SECONDS if self.address else _CHECK_SECONDS

    def read_reports(self) -> None:
        for report, *details in self.control.receive():
            if report == "ready":
                # This may overtake the zygote's word of the id.
                self.pid, self.address, self._quiet_seconds = details[0], (details[1], details[2]), 0
                self.can_suspend = details[3]
                # If it was told to stop just before, it now has something to put away.
                self._seconds_to_live = self._seconds_to_live and _STOP_SECONDS
                self.on_news(self, report)
            elif report == "notice":
                [self.notice] = details
            elif report == "suspended":
                [self.is_suspended] = details
                self.on_news(self, report)
            elif report == "ending":
                self.ending, self.error, self.traceback = Ending(details[0]), details[1], details[2]
                self._seconds_to_live = self._seconds_to_live or _STOP_SECONDS

    def check(self) -> bool:
        """Called at a steady pace, which is how it counts time. Returns False if the process has gone unreported."""
        if self.pid is None:
            return True
        if self._seconds_to_live is not None:
            self._seconds_to_live -= _CHECK_SECONDS
            if self._seconds_to_live <= 0:
                unheard = self.address is not None and self.ending is Ending.CRASH
                self.error = self.error or (f"did not stop within {_STOP_SECONDS:g} s" if unheard else None)
                self._signal(signal.SIGKILL)
        if self.pulse.beats != self._beats:
            self._beats, self._quiet_seconds, self._stopped_seconds = self.pulse.beats, 0, 0
        self._quiet_seconds += _CHECK_SECONDS
        if self._quiet_seconds < _QUIET_SECONDS and self.has_zygote:
            return True
        try:
            status = psutil.Process(self.pid).status()
        except psutil.NoSuchProcess:
            status = psutil.STATUS_ZOMBIE
        except OSError:  # The node has no descriptor to spare.
            return True
        if status == psutil.STATUS_ZOMBIE:
            return self.has_zygote
        self._judge(status)
        return True

    def finish(self, exit_code: int | None) -> None:
        self.read_reports()
        if self.ending is Ending.CRASH and self.error is None and self._seconds_to_live is None:
            self.error = _describe_exit(exit_code)
        # Whatever the actor started goes with it.
        if self.pid is not None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self.close_child_ends()
        os.close(self._lifeline)
        self.control.socket.close()

    def _judge(self, status: str) -> None:
        self._stopped_seconds = self._stopped_seconds + _CHECK_SECONDS if status == psutil.STATUS_STOPPED else 0
        if self.pulse.is_busy or status in (psutil.STATUS_DISK_SLEEP, psutil.STATUS_TRACING_STOP):
            self._quiet_seconds = min(self._quiet_seconds, _QUIET_SECONDS)
        limit = max(self._hang_timeout, _QUIET_SECONDS if self.address else _START_SECONDS)
        if self._seconds_to_live is not None:
            return
        if self._stopped_seconds >= _STOPPED_SECONDS:
            self.error, self._seconds_to_live = "was stopped by a signal", 0
        elif self._quiet_seconds > limit and not self._stopped_seconds:
            self.error, self._seconds_to_live = f"was hung for {limit:g} s; wrap long work in `with self.busy():`", 0
            # It writes down where it is stuck, and is killed at the next check.
            self._signal(signal.SIGUSR1)

    def _signal(self, number: int) -> None:
        if self.pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "ended without saying why"
    return f"exited with code {code}" if code >= 0 else f"was killed by signal {-code} ({signal.strsignal(-code)})"


class Launcher:
    """Actors outlive the zygote. If it dies, another takes its place, and its children are watched by their ids."""

    def __init__(self, reactor: Reactor, runtime_folder: str, preload: Sequence[str]) -> None:
        self._reactor, self._runtime_folder, self._preload = reactor, runtime_folder, preload
        self._processes: dict[int, Process] = {}
        self._numbers = itertools.count(1)
        self._unsent: deque[int] = deque()
        self._unanswered = 0
        self._zygote: subprocess.Popen[bytes] | None = None
        self._start_zygote()
        reactor.every(_CHECK_SECONDS, self._check)

    def launch(self, orders: dict[str, Any], hang_timeout: float, on_news: Callable[[Process, str], None]) -> Process:
        """Raises OSError if the system refuses what a process needs."""
        if self._zygote is None:
            self._start_zygote()
        number = next(self._numbers)
        packed = msgpack.packb(orders | {"path": os.path.join(self._runtime_folder, str(number))})
        process = self._processes[number] = Process(packed, hang_timeout, on_news)
        self._reactor.watch(process.control.socket.fileno(), lambda: self._read_control(process))
        self._unsent.append(number)
        self._send_launches()
        return process

    def close(self) -> None:
        if self._zygote is not None:
            self._zygote.kill()
            self._zygote.wait()

    def _start_zygote(self) -> None:
        ours, theirs = socket.socketpair()
        command = [
            sys.executable,
            "-P",
            "-m",
            "tickplant.supervision.zygote",
            str(theirs.fileno()),
            self._runtime_folder,
        ]
        with theirs:
            self._zygote = subprocess.Popen(
                [*command, *self._preload], stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        self._reports = Channel(ours)
        self._reactor.watch(ours.fileno(), self._read_zygote)

    def _send_launches(self) -> None:
        while self._unsent and self._unanswered < _MAX_UNANSWERED_LAUNCHES:
            process = self._processes[number := self._unsent.popleft()]
            self._unanswered += 1
            with suppress(OSError):  # The zygote has died, which is about to be noticed.
                socket.send_fds(self._reports.socket, [LAUNCH_NUMBER.pack(number)], process.child_ends)
            process.close_child_ends()

    def _read_control(self, process: Process) -> None:
        process.read_reports()
        if process.control.has_ended:
            self._reactor.unwatch(process.control.socket.fileno())

    def _read_zygote(self) -> None:
        for report, number, detail in self._reports.receive():
            if report == "forked":
                self._processes[number].pid = detail
                self._unanswered -= 1
            elif report == "refused":
                self._processes[number].error = f"could not be given a process: {detail}"
                self._unanswered -= 1
                self._finish(number, None)
            else:
                self._finish(number, detail)
        self._send_launches()
        if self._reports.has_ended:
            log.warning("the process that forks actors has died, and will be replaced")
            self._reactor.unwatch(self._reports.socket.fileno())
            self.close()
            self._reports.socket.close()
            self._zygote, self._unsent, self._unanswered = None, deque(), 0
            for number, process in list(self._processes.items()):
                process.has_zygote = False
                if process.pid is None:
                    self._finish(number, None)

    def _check(self) -> None:
        for number, process in list(self._processes.items()):
            if not process.check():
                self._finish(number, None)
        if self._zygote is not None:
            # While it is stopped nothing is started, and no ending is heard of. Otherwise this does nothing.
            self._zygote.send_signal(signal.SIGCONT)

    def _finish(self, number: int, exit_code: int | None) -> None:
        process = self._processes.pop(number)
        self._reactor.unwatch(process.control.socket.fileno())
        process.finish(exit_code)
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self._runtime_folder, str(number)))
        process.on_news(process, "ended")
