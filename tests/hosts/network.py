"""Hosts as network namespaces on a switch of their own, with no route out. It needs root, iproute2 and nftables."""

import os
import shutil
import signal
import subprocess
from contextlib import suppress


def why_unavailable():
    if os.geteuid():
        return "making network namespaces needs root"
    missing = [name for name in ("ip", "nft") if not shutil.which(name)]
    return f"needs {' and '.join(missing)}, from iproute2 and nftables" if missing else None


class Network:
    """Another process reaches the same hosts by giving the same names and prefix."""

    def __init__(self, hosts, prefix=None):
        self.prefix = prefix or f"tickplant-{os.getpid()}"
        # From a block that is set aside for documentation.
        self.addresses = {host: f"192.0.2.{number}" for number, host in enumerate(hosts, 1)}

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for host in [*self.addresses, "switch"]:
            self.kill(host)
            subprocess.run(["ip", "netns", "delete", self._namespace(host)], capture_output=True)

    def command(self, host, *arguments):
        """What to run so that these run on the host. The process keeps its id."""
        return ["ip", "netns", "exec", self._namespace(host), *map(str, arguments)]

    def kill(self, host):
        """Every process on it, at once, as a loss of power would."""
        listed = subprocess.run(["ip", "netns", "pids", self._namespace(host)], capture_output=True, text=True)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in listed.stdout.split():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), number)

    def cut(self, host, *others):
        """Packets between it and the others, or all hosts, vanish without a word."""
        peers = others or [each for each in self.addresses if each != host]
        for peer in peers:
            self._drop(peer, f"ip saddr {self.addresses[host]}")
            self._drop(host, f"ip saddr {self.addresses[peer]}")

    def lose(self, host, percent):
        """Of the packets that reach it."""
        self._drop(host, f"iifname eth0 numgen random mod 100 <= {percent - 1}")

    def heal(self):
        for host in self.addresses:
            self._run(host, "nft", "flush chain ip faults arriving")

    def _drop(self, host, which):
        self._run(host, "nft", f"add rule ip faults arriving {which} drop")

    def _namespace(self, host):
        return f"{self.prefix}-{host}"

    def _run(self, host, *arguments, **options):
        subprocess.run(self.command(host, *arguments), check=True, text=True, **options)

    def _ip(self, host, *lines):
        self._run(host, "ip", "-batch", "-", input="\n".join(lines))

    def _build(self):
        for host in ["switch", *self.addresses]:
            subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
        self._ip("switch", "link add switch up type bridge")
        for number, (host, address) in enumerate(self.addresses.items()):
            peer = f"peer name eth0 netns {self._namespace(host)}"
            self._ip("switch", f"link add port{number} up master switch type veth {peer}")
            self._ip(host, "link set lo up", f"address add {address}/24 dev eth0", "link set eth0 up")
            chain = "add chain ip faults arriving { type filter hook input priority 0; }"
            self._run(host, "nft", f"add table ip faults; {chain}")
