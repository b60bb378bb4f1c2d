"""The settings of a node that a project may give. Those of `tickplant run` and `tickplant.start` come before them."""

import re
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from tickplant.project.specs import blaming, column_names
from tickplant.tuples.errors import DefinitionError, SettingError

_HOST_NAME = r"[a-z0-9_.-]+"
_ORIGIN = rf"https?://({_HOST_NAME}|\[[0-9a-f:]+\])(:[0-9]+)?"

_URL = re.compile(r"(?:tcp://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})/?")


class NodeAddress(NamedTuple):
    url: str
    host: str
    port: int


def parse_node_url(url: object) -> NodeAddress:
    parts = _URL.fullmatch(url.strip()) if isinstance(url, str) else None
    if parts is None or not 0 < int(parts[2]) < 65536:
        whose = ", and not like its web page's" if str(url).startswith("http") else ""
        raise DefinitionError(f"{url!r} is not a node's address; one looks like tcp://127.0.0.1:8011{whose}")
    return NodeAddress(f"tcp://{parts[1]}:{parts[2]}", parts[1].strip("[]"), int(parts[2]))


@dataclass
class NodeSpec:
    PATHS: ClassVar = ("data", "tls_certificate", "tls_key", "addresses", "keys")

    data: str = "data"
    host: str = "127.0.0.1"
    port: int = 8011
    # The host by which others reach it, if not the one that it listens on.
    advertise: str | None = None
    # As `FIRST-LAST`. Otherwise the system picks each actor's.
    actor_ports: str | None = None
    # A file that says where other nodes are now.
    addresses: str | None = None
    # Higher each time that the node is placed anew, so that its earlier copies can be fenced.
    generation: int = 0
    log_level: str = "info"
    # The folder of the plant's key, and of the public keys that it lets in.
    keys: str | None = None
    # Whether to listen beyond loopback with no keys, or to serve HTTP there with no users.
    insecure: bool = False
    # Whether there is a gateway. The rest are its settings.
    http: bool = True
    http_host: str | None = None
    http_port: int = 11080
    tls_certificate: str | None = None
    tls_key: str | None = None
    allowed_hosts: list[str] = field(default_factory=list)
    allowed_origins: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for setting in ("host", "advertise", "actor_ports", "log_level", "http_host", *self.PATHS):
            is_unset = (value := getattr(self, setting)) is None and getattr(NodeSpec, setting) is None
            if not is_unset and (not isinstance(value, str) or "\0" in value):
                raise SettingError(f"{setting} is text; got {value!r}", setting)
        # ZeroMQ resolves no names when it binds, and would take port 70,000 for 4,464.
        self.host = "127.0.0.1" if self.host == "localhost" else self.host
        self.http_host = "127.0.0.1" if self.http_host == "localhost" else self.http_host
        for setting in ("port", "http_port"):
            if type(port := getattr(self, setting)) is not int or not 0 <= port < 65_536:
                raise SettingError(f"a port is a number from 0 to 65535; got {port!r}", setting)
        if type(self.generation) is not int or not 0 <= self.generation < 1 << 63:
            raise SettingError(f"generation is a whole number from 0; got {self.generation!r}", "generation")
        if self.advertise is not None and not re.fullmatch(
            r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", self.advertise
        ):
            raise SettingError(
                f"advertise is a host's name or address, with no port; got {self.advertise!r}", "advertise"
            )
        self.port_range()
        for setting in ("http", "insecure"):
            if not isinstance(value := getattr(self, setting), bool):
                raise SettingError(f"{setting} is true or false; got {value!r}", setting)
        self.allowed_hosts = self._listed("allowed_hosts", _HOST_NAME, "names with no port, such as ticks.example.com")
        origins = self._listed("allowed_origins", _ORIGIN, "sites with no path, such as https://desk.example.com:8443")
        # A browser leaves the usual port out.
        self.allowed_origins = [re.sub(r"^(http:.*):80$|^(https:.*):443$", r"\1\2", each) for each in origins]

    def port_range(self) -> tuple[int, int] | None:
        if self.actor_ports is None:
            return None
        ends = re.fullmatch(r"\s*([0-9]{1,5})\s*-\s*([0-9]{1,5})\s*", self.actor_ports)
        if ends is None or not 0 < int(ends[1]) <= int(ends[2]) < 65_536:
            raise SettingError(f"actor_ports is a range such as 8100-8399; got {self.actor_ports!r}", "actor_ports")
        return int(ends[1]), int(ends[2])

    def _listed(self, setting: str, pattern: str, expected: str) -> list[str]:
        with blaming(setting):
            listed = [each.lower().removesuffix("/") for each in column_names(getattr(self, setting))]
        for each in listed:
            if not re.fullmatch(pattern, each):
                raise SettingError(f"{setting} takes {expected}; got {each!r}", setting)
        return listed
