"""Real Nomad agents on the hosts of a Network, which has no route out. No nomad command runs anywhere else."""

import json
import os
import shutil
import socketserver
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

from tests.helpers import wait_for

# By default an agent checks for updates, asks four clouds' metadata services, and looks for Consul, Vault and Docker.
COMMON = """
name = "{host}"
data_dir = "{folder}/{host}"
bind_addr = "{address}"
disable_update_check = true
disable_anonymous_signature = true
advertise {{
  http = "{address}"
  rpc = "{address}"
  serf = "{address}"
}}
consul {{
  address = "unix://{stub}"
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
plugin "docker" {{
  config {{ endpoint = "unix://{stub}" }}
}}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
acl {{ enabled = true }}
"""
SERVER = """
server {
  enabled = true
  bootstrap_expect = 1
  min_heartbeat_ttl = "1s"
  heartbeat_grace = "3s"
}
"""
CLIENT = """
client {{
  enabled = true
  servers = ["{server}"]
  network_interface = "eth0"
  cpu_total_compute = 8000
  memory_total_mb = 16000
  options = {{
    "fingerprint.allowlist" = "arch,cpu,host,memory,network,nomad,signal,storage"
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist" = "raw_exec"
  }}
  template {{
    nomad_retry {{
      attempts = 0
      max_backoff = "2s"
    }}
  }}
}}
"""


def find_nomad():
    return shutil.which(os.environ.get("NOMAD", "nomad"))


class Nomad(ExitStack):
    """The first host has the server, and each of the others a client."""

    def __init__(self, network, folder: Path):
        super().__init__()
        self.network, self.folder = network, folder
        self.server, *self.clients = network.addresses
        # What reached the stub that stands for Consul and Docker.
        self.stub_requests = []
        self._stub = folder / "stub.sock"
        # None of the caller's own, which might name a proxy or another cluster.
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "CHECKPOINT_DISABLE": "1",
            "NOMAD_ADDR": f"http://{network.addresses[self.server]}:4646",
        }

    def start(self):
        self._start_stub()
        for host in self.network.addresses:
            routes = subprocess.check_output(self.network.command(host, "ip", "route"), text=True)
            assert [line.split()[0] for line in routes.splitlines()] == ["192.0.2.0/24"]
        self.boot(self.server)
        made = wait_for(lambda: self.run("acl", "bootstrap", "-json", check=False), 120)
        self._environment["NOMAD_TOKEN"] = json.loads(made)["SecretID"]
        for host in self.clients:
            self.boot(host)
        for host in self.clients:
            self.await_client(host, "ready")

    def boot(self, host):
        addresses = self.network.addresses
        text = COMMON.format(host=host, folder=self.folder, address=addresses[host], stub=self._stub)
        text += SERVER if host == self.server else CLIENT.format(server=addresses[self.server])
        (config := self.folder / f"{host}.hcl").write_text(text)
        environment = {name: value for name, value in self._environment.items() if not name.startswith("NOMAD_")}
        with (self.folder / f"{host}.log").open("a") as log:
            command = self.network.command(host, find_nomad(), "agent", "-config", config)
            agent = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        self.callback(agent.wait)
        self.callback(self.network.kill, host)

    def run(self, *arguments, check=True):
        command = self.network.command(self.server, find_nomad(), *arguments)
        ran = subprocess.run(command, capture_output=True, text=True, env=self._environment, stdin=subprocess.DEVNULL)
        assert not check or ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout if ran.returncode == 0 else None

    def get(self, path):
        return json.loads(self.run("operator", "api", "-X", "GET", f"/v1/{path}"))

    def await_client(self, host, *states):
        wait_for(lambda: any(each["Name"] == host and each["Status"] in states for each in self.get("nodes")), 180)

    def running(self, job):
        """Its allocations that are meant to run, and do."""
        wanted = {"DesiredStatus": "run", "ClientStatus": "running"}
        return [each for each in self.get(f"job/{job}/allocations") if wanted.items() <= each.items()]

    def _start_stub(self):
        requests = self.stub_requests

        class Refuser(socketserver.StreamRequestHandler):
            def handle(self):
                requests.append(self.rfile.readline())
                self.wfile.write(b"HTTP/1.0 404 Not Found\r\n\r\n")

        stub = self.enter_context(socketserver.ThreadingUnixStreamServer(str(self._stub), Refuser))
        threading.Thread(target=stub.serve_forever, daemon=True).start()
        self.callback(stub.shutdown)
