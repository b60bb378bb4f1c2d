"""The client's end of a WebSocket, as bytes in and messages out."""

import logging
from collections.abc import Callable

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import WebSocketURI

MAX_MESSAGE_BYTES = 16 << 20
_DATA = (Opcode.TEXT, Opcode.BINARY, Opcode.CONT)

# Its debug lines would show the headers, which may be secret.
_quiet = logging.Logger("websockets", logging.WARNING)


class Session:
    def __init__(self, uri: WebSocketURI, headers: dict[str, str], greetings: list[str]) -> None:
        self._protocol = ClientProtocol(uri, max_size=MAX_MESSAGE_BYTES, logger=_quiet)
        self._greetings = greetings
        self._fragments = bytearray()
        self.has_opened = False
        request = self._protocol.connect()
        for name, value in headers.items():
            if name in request.headers:
                del request.headers[name]
            request.headers[name] = value
        self._protocol.send_request(request)

    def receive(self, data: bytes) -> list[bytes]:
        protocol, messages = self._protocol, []
        protocol.receive_data(data)
        for event in protocol.events_received():
            if type(event) is not Frame:
                self.has_opened = protocol.handshake_exc is None
                for greeting in self._greetings if protocol.state is State.OPEN else ():
                    protocol.send_text(greeting.encode())
            elif event.opcode in _DATA:
                if event.fin and not self._fragments:
                    messages.append(event.data)
                    continue
                self._fragments += event.data
                if event.fin:
                    messages.append(self._fragments)
                    self._fragments = bytearray()
        return messages  # type: ignore[return-value]

    def flush(self, send: Callable[[bytes], object]) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            send(data)

    @property
    def ending(self) -> str | None:
        """Why it is over, if it is."""
        protocol = self._protocol
        if protocol.handshake_exc is not None:
            return f"the handshake failed: {protocol.handshake_exc}"
        if protocol.parser_exc is not None:
            return f"the server sent what cannot be taken: {protocol.parser_exc}"
        return f"the server closed the connection: {protocol.close_rcvd}" if protocol.close_rcvd else None
