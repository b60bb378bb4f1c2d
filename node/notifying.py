"""Telling a service manager how the node is, by systemd's sd_notify protocol."""

import logging
import os
import socket

from tickplant.transport.reactor import Reactor

_BEATS_PER_WATCHDOG = 4

log = logging.getLogger(__name__)


class ServiceManager:
    """Does nothing if there is none. It takes the variables for itself, so make it before any actor starts."""

    def __init__(self, reactor: Reactor, is_embedded: bool) -> None:
        address, microseconds, pid = (
            os.environ.pop(name, "") for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
        )
        # An embedded node inherits those of the program that owns it, and must not speak for that.
        self._address = "" if is_embedded else "\0" + address[1:] if address.startswith("@") else address
        self._has_warned = False
        if self._address and microseconds.isdecimal() and int(microseconds) and pid in ("", str(os.getpid())):
            # From the node's own loop, so that the beats stop if that hangs.
            reactor.every(int(microseconds) / 1e6 / _BEATS_PER_WATCHDOG, lambda: self.tell("WATCHDOG=1"))

    def tell(self, *lines: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.settimeout(1)
                sender.sendto("\n".join(lines).encode(), self._address)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning("cannot reach the service manager at NOTIFY_SOCKET: %s", error)
