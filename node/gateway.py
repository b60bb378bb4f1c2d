"""Where the node may listen, and its part in the gateway: the port, the checks and the actor's spec.

The node holds the listening socket, and lends it to each run of the gateway. So no other program can take the port
during a restart, and a request that comes meanwhile waits rather than fails.
"""

import errno
import hashlib
import ipaddress
import logging
import os
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

from tickplant.project.access import Access
from tickplant.project.node import NodeSpec
from tickplant.supervision.directory import describe_state
from tickplant.supervision.specs import ChildSpec
from tickplant.supervision.tree import Tree
from tickplant.transport.reactor import Reactor
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import DefinitionError, UnavailableError

GATEWAY = "gateway/http"
_GATEWAY_ACTOR = "tickplant.actors.gateway.actor:GatewayActor"
_WAITING_CONNECTIONS = 1024

log = logging.getLogger(__name__)


def url_of(scheme: str, host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "*": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(spec: NodeSpec) -> None:
    if not is_loopback(spec.host) and spec.keys is None and not spec.insecure:
        raise DefinitionError(
            f"the host {spec.host!r} is beyond loopback, and the node has no keys to encrypt with. Make them with "
            "`tickplant keys new` and give --keys, or use --http-host to open only the gateway, "
            "or on a network that you trust --insecure"
        )


class Gateway:
    def __init__(self, spec: NodeSpec, is_port_chosen: bool, reactor: Reactor, runtime: str) -> None:
        self._spec, self._is_port_chosen, self._reactor = spec, is_port_chosen, reactor
        self._host = spec.http_host or spec.host
        self._lender_path = os.path.join(runtime, "http")
        # Logins outlast a run of the gateway, but not the node.
        self._cookie_key = os.urandom(32)
        self._sockets = ExitStack()
        self.url: str | None = None

    def services(self, access: Access) -> dict[str, ChildSpec]:
        if not (spec := self._spec).http:
            return {}
        if not is_loopback(self._host) and not access.needs_login and not spec.insecure:
            raise DefinitionError(
                f"the gateway's host {self._host!r} is beyond loopback, and there are no users, so anyone could read "
                "and write. Add users to tickplant.conf, or on a network that you trust give --insecure"
            )
        fingerprint = self._check_certificate()
        if self.url is None:
            self._open()
            if access.needs_login and not is_loopback(self._host) and not fingerprint:
                log.warning("passwords will cross the network in the clear; set tls-certificate and tls-key")
        own_names = [] if is_loopback(self._host) else [self._host.lower(), socket.gethostname().lower()]
        settings = {
            "lender_path": self._lender_path,
            "tls_certificate": spec.tls_certificate,
            "tls_key": spec.tls_key,
            "hosts": own_names + spec.allowed_hosts,
            "origins": spec.allowed_origins,
            "users": access.to_wire(),
            "cookie_key": self._cookie_key,
        }
        # Sorting a result of millions of rows holds the interpreter for seconds.
        return {
            GATEWAY: ChildSpec(_GATEWAY_ACTOR, pack_value([[], settings]), hang_timeout=30, fingerprint=fingerprint)
        }

    def failure(self, tree: Tree) -> UnavailableError | None:
        child = tree.by_name.get(GATEWAY)
        return UnavailableError(describe_state(child)) if child is not None and child.state == "failed" else None

    def close(self) -> None:
        self._sockets.close()

    def _check_certificate(self) -> bytes:
        """Returns a digest of the files, so that a reload takes up a renewed certificate."""
        certificate, key = self._spec.tls_certificate, self._spec.tls_key
        if certificate is None and key is None:
            return b""
        if certificate is None or key is None:
            raise DefinitionError("give both tls-certificate and tls-key; they may name the same file")
        import ssl

        try:
            digest = hashlib.sha256(Path(certificate).read_bytes() + Path(key).read_bytes()).digest()
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except ssl.SSLError:
            raise DefinitionError(
                f"{certificate} and {key} are not a certificate and its key; give PEM files, the key with no passphrase"
            ) from None
        except OSError as error:
            raise DefinitionError(f"cannot read {error.filename} for TLS: {error.strerror}") from None
        return digest

    def _open(self) -> None:
        listener = self._sockets.enter_context(self._listen())
        lender = self._sockets.enter_context(socket.socket(socket.AF_UNIX))
        lender.bind(self._lender_path)
        lender.listen()
        lender.setblocking(False)

        def lend() -> None:
            with suppress(OSError), lender.accept()[0] as borrower:
                socket.send_fds(borrower, [b"\0"], [listener.fileno()])

        self._reactor.watch(lender.fileno(), lend)
        self.url = url_of("https" if self._spec.tls_key else "http", self._host, listener.getsockname()[1])

    def _listen(self) -> socket.socket:
        host, family = self._host.replace("*", "0.0.0.0"), socket.AF_INET6 if ":" in self._host else socket.AF_INET
        port = self._spec.http_port if self._is_port_chosen or self._spec.port else 0
        while True:
            try:
                return socket.create_server((host, port), family=family, backlog=_WAITING_CONNECTIONS)
            except OSError as error:
                if self._is_port_chosen or not port or error.errno != errno.EADDRINUSE:
                    reason = str(error.strerror).partition(" (while")[0]
                    raise UnavailableError(
                        f"the gateway cannot listen on {host}:{port} ({reason}); "
                        "choose another with --http-port or --http-host, or give --no-http"
                    ) from None
            log.warning("port %s is in use, so the gateway takes a free one; choose one with --http-port", port)
            port = 0
