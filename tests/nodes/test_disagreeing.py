"""What is at a node's address is not what it should be."""

import threading
from contextlib import contextmanager

import pytest
import zmq

import tickplant
from tests.helpers import status_of, wait_for
from tests.nodes.rig import Nodes, free_url
from tickplant.transport import link
from tickplant.transport.follower import Follower
from tickplant.transport.frames import pack_frame, unpack_frame
from tickplant.transport.reactor import Reactor
from tickplant.transport.server import refusal
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import ProtocolError


@contextmanager
def standing_in(url, answers):
    """A node of another release, which gives the answer that it has for each kind of head."""

    def serve():
        while not is_over.is_set():
            if socket.poll(20):
                peer, frame = socket.recv_multipart()
                session, head, _ = unpack_frame(frame)
                if head[0] in answers:
                    socket.send_multipart([peer, pack_frame(session, *answers[head[0]](head))])

    is_over = threading.Event()
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.set(zmq.LINGER, 0)
        socket.bind(url)
        (thread := threading.Thread(target=serve)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


@pytest.mark.slow
def test_another_release_or_another_node_is_said_and_does_no_harm(tmp_path):
    addresses = tmp_path / "addresses"
    with Nodes(tmp_path, "ab", 'streams.Own.fields = "n int"') as nodes:
        a = nodes.start("a", "--addresses", addresses)

        def says(node, text):
            wait_for(lambda: text in (status_of(a, node)["error"] or "") and text in nodes.log("a"))

        too_new = refusal(ProtocolError("the node speaks protocol 2, and this client 1; upgrade the older"))
        with standing_in(nodes.urls["b"], {"hello": lambda _: (too_new, b"")}):
            says("node/b", "speaks protocol 2")
        answers = {"hello": lambda _: (["welcome", {}], b"")}
        answers["call"] = lambda head: (["reply", head[1], True], pack_value({"stamp": "of another shape"}))
        with standing_in(nodes.urls["b"], answers):
            says("node/b", "cannot be read")
        addresses.write_text(f"b {a.url}")
        says("node/b", "that address is the node a's, not b's")
        addresses.write_text("b")
        says("node/a", "addresses:1: a line is")
        assert status_of(a, "node/b")["state"] == "unreachable"
        a.publish("Own", [(1,)])


def test_a_client_is_not_sent_round_in_circles():
    url = free_url("127.0.0.2")
    circle = standing_in(url, {"hello": lambda head: (["elsewhere", "b", url, head[3]], b"")})
    with circle, pytest.raises(tickplant.UnavailableError, match="each say that another has"):
        tickplant.connect(url, timeout=1)


def test_a_link_keeps_asking_through_a_long_silence(monkeypatch):
    for name, seconds in {"_TICK": 0.01, "_DROP_AFTER": 0.03, "_FIRST_RETRY": 0.2, "_LONGEST_RETRY": 0.2}.items():
        monkeypatch.setattr(link, f"{name}_SECONDS", seconds)
    hellos, url = [], free_url("127.0.0.2")
    with standing_in(url, {}):
        (line := link.Link(reactor := Reactor(), url, "stream/S")).begin(Follower(lambda: hellos.append(1) or {}), None)
        reactor.run_until(lambda: len(hellos) >= 3, 10)
        line.close()
    assert len(hellos) >= 3
