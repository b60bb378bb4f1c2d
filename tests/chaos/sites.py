"""One node of a campaign: its processes, and a watch on which of them end."""

import json
import os
import select
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import psutil

import tickplant
from tests.chaos.disk import INJECT, Disk
from tests.helpers import COMMAND, wait_for

_PROJECTS = Path(__file__).parent / "plant"


class Site:
    def __init__(self, name, project, folder, shim, patches, history, source=""):
        self.name, self._history = name, history
        self.disk, self.log = Disk(folder / name, shim), folder / f"{name}.log"
        # While it is down its ports are free for anyone, so it has a loopback address to itself.
        host = "127." + ".".join(str(1 + each % 254) for each in os.urandom(3))
        self.url, self.http_url = f"tcp://{host}:18011", f"http://{host}:18080"
        self._command = [*COMMAND, "run", _PROJECTS / project, "--data", self.disk.root / "data", "--host", host]
        self._command += ["--port", "18011", *(["--http-port", "18080"] if project == "a" else ["--no-http"])]
        self._environment = os.environ | self.disk.environment
        self._environment |= {"CHAOS_PATCHES": json.dumps(patches), "CHAOS_FOLDER": str(folder), "CHAOS_SOURCE": source}
        self._environment["PYTHONPATH"] = os.pathsep.join([str(INJECT), *filter(None, [os.getenv("PYTHONPATH")])])
        self.node, self._plant, self._lock, self._looking = None, None, threading.Lock(), threading.Lock()
        # By name, the last status that the present node gave.
        self.actors = {}
        self._running, self._since = {}, {}

    def start(self):
        with self.log.open("a") as log, self._lock:
            self.node = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=log, env=self._environment, start_new_session=True
            )
            self.actors, self._running = {}, {}

    @property
    def is_ready(self):
        """Whether the node has printed its one line."""
        return bool(self.actors and select.select([self.node.stdout], [], [], 0)[0])

    def stop(self):
        """Kills all its processes, and waits until they have gone."""
        if (node := self.node) is not None:
            # Actors die with their node, but the process that forks them may be stopped, and not notice.
            forker = self.forker()
            with self._lock:
                self.node, self.actors = None, {}
            node.kill()
            node.wait()
            node.stdout.close()
            self.signal(forker, signal.SIGCONT)
        wait_for(self.disk.is_unused)

    def forker(self):
        with suppress(psutil.Error):
            return next((each.pid for each in psutil.Process(self.node.pid).children()), None)

    def process(self, pid):
        """None unless it is still one of this site's, so that a fault never lands on a stranger."""
        with suppress(psutil.Error):
            if pid and (found := psutil.Process(pid)).environ().get("CHAOS_DISK") == str(self.disk.root):
                return found
        return None

    def signal(self, pid, number):
        with suppress(psutil.Error):
            if process := self.process(pid):
                process.send_signal(number)
                return True
        return False

    def look(self):
        """Notes each actor whose process has ended. Returns whether the node answered."""
        with self._looking:
            return self._look(self.node)

    def _look(self, node):
        try:
            self._plant = self._plant or tickplant.connect(self.url, timeout=1)
            actors = {row["name"]: row for row in self._plant.status()}
        except tickplant.UnavailableError:
            return False
        with self._lock:
            if node is None or node is not self.node:
                return False
            for name, row in actors.items():
                is_passing = name.startswith(("query/", "table/Made")) and row["state"] == "stopped"
                if (last := self._running.get(name)) and last != row["pid"] and not is_passing:
                    lived = self._history.now - self._since[name]
                    self._history.note("ended", site=self.name, actor=name, pid=last, error=row["error"], lived=lived)
                if last != row["pid"]:
                    self._since[name] = self._history.now
                self._running[name] = row["pid"]
            self.actors = actors
        return True

    def start_failed(self):
        """As an operator would."""
        for name, row in self.actors.items():
            if row["state"] == "failed":
                self._history.note("failed", site=self.name, actor=name, error=row["error"])
                with suppress(tickplant.Error):
                    self._plant.start_actor(name)

    def close(self):
        self.stop()
        if self._plant is not None:
            self._plant.close()
