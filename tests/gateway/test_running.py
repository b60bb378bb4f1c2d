"""How a node runs its gateway: ports, TLS, refusals and restarts."""

import os
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import closing

import pytest
import trustme

import tickplant
from tests.gateway.clients import client_of, error_of, watching
from tests.helpers import cli, kill_and_await_successor, running_node, status_of, wait_for, wait_for_state
from tickplant.actors.gateway.actor import GatewayActor
from tickplant.node.gateway import Gateway, check_exposure
from tickplant.project.access import Access, User
from tickplant.project.node import NodeSpec
from tickplant.transport.reactor import Reactor
from tickplant.transport.values import unpack_value

# Kept for documents, so no machine has it. Nothing here binds it, or sends to it.
ELSEWHERE = "192.0.2.1"


def test_an_embedded_node_has_no_gateway_unless_asked():
    with tickplant.start() as plant:
        assert (plant.http_url, plant.status()) == (None, [])


def test_a_killed_gateway_comes_back_on_its_port_and_a_request_meanwhile_waits(plant, http):
    restarts = kill_and_await_successor(plant, "gateway/http")["restarts"]
    os.kill(status_of(plant, "gateway/http")["pid"], signal.SIGKILL)
    wait_for(lambda: status_of(plant, "gateway/http")["restarts"] > restarts)
    assert http.get("/healthz").status_code == 200


@pytest.mark.slow
def test_tls_and_other_names_from_a_project(tmp_path):
    (authority := trustme.CA()).issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "a.pem")
    (tmp_path / "tickplant.conf").write_text("""
        tls-certificate = a.pem, tls-key = a.pem
        allowed-hosts = [Ticks.example], allowed-origins = ["https://desk.example:443/"]
        tables.T { fields = ["id int"] }
    """)
    authority.configure_trust(trust := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    with (
        running_node(tmp_path / "data", 0, tmp_path, http=True, stderr=subprocess.PIPE) as node,
        client_of(node.http_url, verify=trust) as http,
    ):
        assert node.http_url.startswith("https://127.0.0.1:") and not node.http_url.endswith(":11080")
        assert http.get("/me", headers={"Host": "ticks.example:8443"}).status_code == 200
        site = {"Origin": "https://desk.example", "Sec-Fetch-Site": "cross-site"}
        for response in (
            http.get("/me", headers=site),
            http.options("/me", headers=site | {"Access-Control-Request-Method": "POST"}),
        ):
            assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (200, site["Origin"])
        error_of(http.get("/me", headers={"Origin": "http://desk.example"}), 403)
        with watching(http, "SELECT * FROM T") as live:
            live.step()
            node.terminate()
            assert "stopping" in live.next()[1]["error"]["message"]
        assert "Traceback" not in node.stderr.read() and node.wait() == 0


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (f"--host {ELSEWHERE} --no-http", "--insecure"),
        (f"--http-host {ELSEWHERE}", "Add users"),
        ("--http-port {busy}", "already in use"),
        ("--tls-key {this}", "give both"),
        ("--tls-key {this} --tls-certificate {this}", "not a certificate"),
        ("--tls-key {this} --tls-certificate absent.pem", "cannot read absent.pem"),
        ("--allowed-origins desk.example", "such as https://"),
    ],
)
def test_a_node_that_must_not_start_says_why(tmp_path, options, said):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        options = options.format(busy=busy.getsockname()[1], this=__file__).split()
        done = cli("run", "--data", tmp_path, "--port", 0, *options, timeout=60)
    assert (done.returncode, done.stdout) == (1, "") and said in done.stderr and done.stderr.count("\n") == 1


@pytest.fixture
def runtime():
    """A socket's path must be short."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


@pytest.mark.parametrize("insecure", [False, True])
def test_beyond_loopback_a_gateway_needs_users_or_the_override(runtime, monkeypatch, insecure):
    monkeypatch.setattr(Gateway, "_listen", lambda _: socket.create_server(("127.0.0.1", 0)))
    check_exposure(spec := NodeSpec(**{"host" if insecure else "http_host": ELSEWHERE}, insecure=insecure))
    with closing(Gateway(spec, False, Reactor(), runtime)) as gateway:
        assert "gateway/http" in gateway.services(Access({} if insecure else {"ann": User("ann")}))
        if not insecure:
            # As on a reload that takes the last user away.
            with pytest.raises(tickplant.DefinitionError, match="no users"):
                gateway.services(Access())


def test_a_busy_port_that_nobody_chose_gives_way_to_a_free_one(runtime, caplog):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        spec = NodeSpec(http_port=busy.getsockname()[1])
        with closing(Gateway(spec, False, Reactor(), runtime)) as gateway:
            assert gateway.services(Access()) == gateway.services(Access())
            assert not gateway.url.endswith(f":{spec.http_port}") and "is in use" in caplog.text


class GatewayThatLosesItsServer(GatewayActor):
    def end_server(self):
        self._server.should_exit = True


def test_the_gateway_fails_when_its_server_thread_ends(plant, runtime):
    with closing(Gateway(NodeSpec(port=0), False, reactor := Reactor(), runtime)) as gateway:
        _, settings = unpack_value(gateway.services(Access())["gateway/http"].arguments)
        lending = threading.Thread(target=reactor.run_until, args=[(is_serving := threading.Event()).is_set])
        lending.start()
        try:
            actor = plant.spawn(GatewayThatLosesItsServer, "mine", kwargs=settings, restart="temporary")
        finally:
            is_serving.set()
            lending.join()
        actor.proxy().end_server()
        assert "HTTP server has ended" in wait_for_state(plant, "actor/mine", "failed")["error"]
