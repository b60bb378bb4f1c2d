"""A project with keys and users, and a client that speaks the protocol by hand."""

from contextlib import contextmanager

import zmq
import zmq.auth

import tickplant
from tickplant.transport.frames import PROTOCOL_VERSION, pack_frame, unpack_frame
from tickplant.transport.keys import make_key

PASSWORD, TOKEN = "correct horse", "a-token-of-more-than-twenty-letters"
PROJECT = f"""
keys = keys
tables.Quotes {{ fields = "symbol string, bid double", key = symbol }}
tables.Secrets {{ fields = "symbol string, bid double", key = symbol }}
tables.QuotesOfSecrets {{ stream = Secrets }}
streams.Fills {{ fields = "account string, n long" }}
feeds.X {{ stream = Fills, user = account }}
roles.reader {{ read = ["Quotes*"] }}
roles.writer {{ read = ["Quotes*"], publish = ["Quotes*"] }}
roles.own {{ admin = ["Own*"] }}
roles.ops {{ admin = ["*"] }}
users.ann {{ roles = [reader], password = "{PASSWORD}", token = "{TOKEN}", keys = [ann] }}
users.bob {{ roles = [writer], keys = [bob] }}
users.cat {{ roles = [writer, own], keys = [cat] }}
users.root {{ roles = [ops], keys = [root] }}
"""


class Site:
    def __init__(self, folder):
        self.folder, self.keys = folder, folder / "keys"
        self.log = (folder / "log").open("w")
        self.edit()
        for name in ("plant", "desk", "ann", "bob", "cat", "root"):
            make_key(self.keys, name)

    def edit(self, more=""):
        (self.folder / "tickplant.conf").write_text(PROJECT + more)

    def key(self, name):
        return self.keys / f"{name}.key_secret"

    def connect(self, key, **login):
        return tickplant.connect(self.url, key_file=self.key(key), **login)

    @contextmanager
    def dial(self, key, port=None):
        """With the files as pyzmq reads them."""
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger, socket.rcvtimeo = 0, 30_000
            if key is not None:
                socket.curve_publickey, socket.curve_secretkey = zmq.auth.load_certificate(key)
                socket.curve_serverkey = zmq.auth.load_certificate(self.keys / "plant.key")[0]
            with socket.get_monitor_socket() as monitor:
                socket.connect(self.url if port is None else f"tcp://127.0.0.1:{port}")
                try:
                    yield Line(socket, monitor)
                finally:
                    socket.disable_monitor()

    def redirect(self, key, conversation, target):
        """The actor's path and port, and the ticket."""
        with self.dial(self.key(key)) as line:
            word, path, port, _, _, ticket, _ = line.greet(conversation, target, {})
        assert word == "redirect"
        return path, port, ticket


class Line:
    def __init__(self, socket, monitor):
        self.socket, self.monitor = socket, monitor

    def greet(self, conversation, target, request, who="a test", **proof):
        self.socket.send(pack_frame(1, ["hello", PROTOCOL_VERSION, conversation, target, who, request, proof], b""))
        return next(head for _, head, _ in map(unpack_frame, iter(self.socket.recv, None)) if head != ["beat"])
