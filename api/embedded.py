"""A node that lives as long as the program that starts it."""

import atexit
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from tickplant.client.plant import Plant
from tickplant.project.specs import column_names
from tickplant.supervision.host import refuse_while_importing
from tickplant.transport.credentials import Address, Credentials, membership_from
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS
from tickplant.tuples.errors import ActorError, UnavailableError, error_from_wire

_STOP_SECONDS = 60


def start(
    project: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    port: int = 0,
    http_port: int | None = None,
    log_level: str = "warning",
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    discard: Sequence[str] | str = (),
) -> "EmbeddedPlant":
    """Starts a node on a free port and connects to it. With no `data` folder, nothing is kept after it closes.

    It runs the project, if one is given, but takes no data folder, port or keys from it. `discard` is as in `reload`.
    With `http_port`, where 0 picks a free one, it also serves HTTP at `plant.http_url`.
    """
    refuse_while_importing("tickplant.start()")
    folder = None if project is None else os.path.abspath(os.path.expanduser(project))
    given = {"host": "127.0.0.1", "port": port, "keys": None, "log_level": log_level, "http": http_port is not None}
    given |= {} if http_port is None else {"http_host": "127.0.0.1", "http_port": http_port}
    return EmbeddedPlant(data, {"given": given, "project": folder, "discard": column_names(discard)}, timeout)


class EmbeddedPlant(Plant):
    def __init__(self, data: str | os.PathLike[str] | None, settings: dict[str, Any], timeout: float) -> None:
        self._scratch = tempfile.mkdtemp(prefix="tickplant-data-") if data is None else None
        self._secret = os.urandom(16).hex()
        self._owner = os.getpid()
        self._pipe, theirs = socket.socketpair()
        # Its own program, so that the user's script is not run again; its own session, so that Ctrl-C spares it.
        with theirs:
            self._node = subprocess.Popen(
                [sys.executable, "-P", "-m", "tickplant.node"], stdin=theirs.fileno(), start_new_session=True
            )
        self.pid = self._node.pid
        """The node's process."""
        settings["given"]["data"] = os.path.expanduser(self._scratch if data is None else data)  # type: ignore[arg-type]
        try:
            url, self.http_url = self._await_ready(settings)
            """The gateway's address, or None with no gateway."""
            super().__init__(Address.of(url, Credentials(membership=membership_from(self._secret))), timeout)
        except BaseException:
            self._stop_node()
            raise
        atexit.register(self.close)

    def close(self) -> None:
        """Also stops the node, and waits until it has gone."""
        if os.getpid() != self._owner:
            return
        atexit.unregister(self.close)
        try:
            super().close()
        finally:
            self._stop_node()

    def _await_ready(self, settings: dict[str, Any]) -> tuple[str, str | None]:
        settings |= {"owner_secret": self._secret, "is_scratch": self._scratch is not None}
        try:
            self._pipe.sendall(json.dumps(settings).encode() + b"\n")
            with self._pipe.makefile("rb") as reports:
                outcome, detail = json.loads(reports.readline())
        except (OSError, ValueError):
            raise UnavailableError("the node ended before it was ready; its output says why") from None
        if outcome == "error":
            raise error_from_wire(detail)
        return detail[0], detail[1]

    def _stop_node(self) -> None:
        self._node.terminate()
        self._pipe.close()
        try:
            self._node.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._node.kill()
            self._node.wait()
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _locate(self, path: str) -> tuple[dict[str, Any], str | None]:
        module, _, name = path.partition(":")
        main, script = sys.modules["__main__"], None
        if module == "__main__" and (spec := getattr(main, "__spec__", None)) is not None and spec.parent:
            module = spec.name
        elif module == "__main__":
            script = getattr(main, "__file__", None)
            if script is None or not os.path.isfile(script):
                raise ActorError(f"{name} is defined in a notebook or at a prompt; move it to a module, and import it")
        search_path = [os.path.abspath(each) for each in sys.path]
        located = {
            "actor_class": f"{module}:{name}",
            "search_path": search_path,
            "script": script and os.path.abspath(script),
        }
        return located, self._secret
