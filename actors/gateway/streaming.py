"""A response that is made as the client takes it."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send


class Streamed(Response):
    """It stops, and closes its source, as soon as the client goes or has taken nothing for `patience` seconds."""

    def __init__(
        self, chunks: AsyncGenerator[bytes, None], media_type: str, headers: Mapping[str, str], patience: float | None
    ) -> None:
        self._chunks, self._patience, self.media_type = chunks, patience, media_type
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def stop_on_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            sending.cancel()

        async with aclosing(self._chunks), asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._send_all(send, scope["method"] != "HEAD"))
            watching = tasks.create_task(stop_on_disconnect())
            sending.add_done_callback(lambda _: watching.cancel())

    async def _send_all(self, send: Send, has_body: bool) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        # The response is then left without its end, so that the client cannot take a part for the whole.
        with suppress(TimeoutError):
            while has_body and (chunk := await anext(self._chunks, None)) is not None:
                async with asyncio.timeout(self._patience):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})


async def streamed(
    chunks: AsyncGenerator[bytes, None], media_type: str, headers: Mapping[str, str], patience: float | None = None
) -> Response:
    """The source yields once when it has opened. An error before that is still answered with its own status."""
    await anext(chunks)
    return Streamed(chunks, media_type, headers, patience)
