"""The settings of a node that a project may give. Those of `tickplant run` and `tickplant.start` come before them."""

from dataclasses import dataclass

from tickplant.tuples.errors import SettingError


@dataclass
class NodeSpec:
    data: str = "data"
    host: str = "127.0.0.1"
    port: int = 8011
    http_port: int = 11080
    log_level: str = "info"

    def __post_init__(self) -> None:
        for setting in ("data", "host", "log_level"):
            if not isinstance(value := getattr(self, setting), str) or "\0" in value:
                raise SettingError(f"{setting} is text; got {value!r}", setting)
        # ZeroMQ resolves no names when it binds, and would take port 70,000 for 4,464.
        self.host = "127.0.0.1" if self.host == "localhost" else self.host
        for setting in ("port", "http_port"):
            if type(port := getattr(self, setting)) is not int or not 0 <= port < 65_536:
                raise SettingError(f"a port is a number from 0 to 65535; got {port!r}", setting)
