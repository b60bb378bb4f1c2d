import shutil
import socket

import pytest

import tickplant
from tests.helpers import ROOT
from tests.projects.projects import write


class Listener:
    """Its port stays its own while it refuses connections."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(30)
        self.port = self.socket.getsockname()[1]

    def accept(self):
        self.socket.listen()
        self.peer = self.socket.accept()[0]
        self.peer.settimeout(30)
        return self.peer


@pytest.fixture
def start(tmp_path):
    plants, listener = [], Listener()

    def start(block, more=""):
        shutil.copy(ROOT / "examples/adapters/lines.py", tmp_path)
        conf = f"adapters.a {{ port = {listener.port}, reconnect-interval = 20ms, {block} }}\n{more}"
        plants.append(tickplant.start(write(tmp_path, {"tickplant.conf": conf}), log_level="off"))
        return plants[-1], listener

    yield start
    for each in plants:
        each.close()
    listener.socket.close()
