"""A real stream, and a client that gets the protocol wrong or finds no node."""

from queue import SimpleQueue

import pytest
import zmq

from tests.helpers import status_of
from tests.nodes.rig import free_url
from tests.nodes.test_disagreeing import standing_in
from tickplant.transport.background import background
from tickplant.transport.frames import MAX_HEAD_BYTES, PROTOCOL_VERSION, pack_frame, unpack_frame
from tickplant.transport.link import NODE
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import ProtocolError, UnavailableError


@pytest.fixture
def dial():
    with zmq.Context() as context:
        sockets = []

        def connect(address):
            sockets.append(socket := context.socket(zmq.DEALER))
            socket.linger, socket.rcvtimeo = 0, 30_000
            socket.connect(address)
            return socket

        yield connect
        for socket in sockets:
            socket.close()


def greet(socket, conversation, target, request, version=PROTOCOL_VERSION):
    socket.send(pack_frame(1, ["hello", version, conversation, target, "a test", request], b""))
    return next(head for _, head, _ in map(unpack_frame, iter(socket.recv, None)) if head != ["beat"])


def test_another_protocol_version_is_refused_with_both_numbers(plant, dial):
    word, (_, message) = greet(dial(plant.url), "call", "node", {}, version=99)
    assert word == "error" and f"protocol {PROTOCOL_VERSION}, and this client 99" in message


def test_malformed_messages_end_only_their_own_session(plant, dial):
    plant.create_stream("Ticks", "n long")
    _, path, *_ = greet(dial(plant.url), "follow", "stream/Ticks", {})
    socket = dial(f"ipc://{path}")
    for rubbish in ([b""], [b"\xff" * 9], [b"two", b"frames"]):
        socket.send_multipart(rubbish)
    for conversation, request in [
        ("gossip", {}),
        ("append", {}),
        ("append", {"producer": 7}),
        ("follow", {}),
        ("follow", {"credit": [float("inf"), 1]}),
        ("follow", {"credit": [1, 1], "start": [[1]]}),
        ("follow", {"credit": [1, 1], "base": "not an identity"}),
    ]:
        assert greet(socket, conversation, path, request)[0] == "error"
    plant.publish("Ticks", [(1,)])
    assert status_of(plant, "stream/Ticks")["restarts"] == 0


def test_an_oversized_head_is_refused_before_it_is_sent():
    with pytest.raises(ProtocolError, match="the limit is"):
        pack_frame(1, ["x" * MAX_HEAD_BYTES], b"")


@pytest.mark.parametrize("timeouts", [(60, 0.1), (0.1, 60)])
def test_each_call_waits_for_its_own_timeout(timeouts):
    line, answers = background().line(url := free_url("127.0.0.2"), NODE), SimpleQueue()
    node = {"hello": lambda _: (["welcome", {}], b""), "call": lambda head: (["reply", head[1], True], pack_value(7))}
    for timeout in timeouts:
        line.call(["ping", {}], True, timeout, lambda *answer, timeout=timeout: answers.put((timeout, *answer)))
    timeout, _, error = answers.get(timeout=10)
    assert timeout == 0.1 and isinstance(error, UnavailableError) and "no node answers" in str(error)
    with standing_in(url, node):
        assert answers.get(timeout=10) == (60, 7, None)
