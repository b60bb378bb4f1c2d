"""A project's nodes as `tickplant run` processes, each on a loopback address of its own."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress

import psutil

import tickplant
from tests.helpers import COMMAND, ROOT, wait_for

# So that a project may name the tests' own actors.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
_taken = set()


def free_url(host):
    # Below the range from which the system picks actors' ports, so that it stays free while its node is down.
    for port in range(20_000 + os.getpid() % 10_000, 32_000):
        with suppress(OSError), socket.create_server((host, port)):
            if (url := f"tcp://{host}:{port}") not in _taken:
                _taken.add(url)
                return url
    raise AssertionError(f"no port is free on {host}")


class Nodes(ExitStack):
    def __init__(self, folder, names, conf):
        super().__init__()
        self.folder, self.project = folder, folder / "project"
        self.urls = {name: free_url(f"127.0.0.{number}") for number, name in enumerate(names, 2)}
        self.processes = {}
        self.write(conf)

    def write(self, conf, project=None):
        (project := project or self.project).mkdir(exist_ok=True)
        nodes = ", ".join(f'{name}.url = "{url}"' for name, url in self.urls.items())
        (project / "tickplant.conf").write_text(f"nodes {{ {nodes} }}\ndefault-node = {next(iter(self.urls))}\n{conf}")

    def launch(self, name, *options, data=None, project=None):
        """The process is known by its data folder's name, which is the node's unless another is given."""
        data = data or name
        command = [*COMMAND, "run", project or self.project, "--node", name, "--data", self.folder / data]
        command += [*([] if "--http-port" in options else ["--no-http"]), *options]
        with (self.folder / f"{data}.log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=log, text=True, cwd=ROOT, env=ENVIRONMENT
            )
        self.enter_context(process)
        self.callback(process.kill)
        self.processes[data] = process
        return process

    def start(self, name, *options, data=None, project=None):
        return self.ready(self.launch(name, *options, data=data, project=project), data or name)

    def start_all(self, **options):
        launched = {name: self.launch(name, *options.get(name, ())) for name in self.urls}
        plants = [self.ready(process, name) for name, process in launched.items()]
        for plant in plants:
            wait_for(lambda: {row["state"] for row in plant.status() if row["kind"] == "node"} == {"running"})  # noqa: B023
        return plants

    def ready(self, process, data):
        words = process.stdout.readline().split()
        assert words[:1] == ["ready"], self.log(data)
        plant = self.enter_context(tickplant.connect(words[1], timeout=30))
        plant.http_url = words[2] if words[2:] else None
        return plant

    def kill(self, data):
        self.processes[data].kill()
        self.processes[data].wait()

    def freeze(self, data, is_frozen=True):
        """The node and all its actors."""
        node = psutil.Process(self.processes[data].pid)
        family = [node, *node.children(recursive=True)]
        for process in family if is_frozen else reversed(family):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)

    def log(self, data):
        return (self.folder / f"{data}.log").read_text()


def rows(plant, sql, **options):
    return sorted(tuple(row.values()) for row in plant.query(sql, **options).to_dicts())


def wait_until(live, condition):
    """It is given whether the live result is stale, and its rows."""

    def is_so():
        live.next(timeout=0.05)
        return condition(live.stale, live.to_dicts())

    wait_for(is_so, 60)
