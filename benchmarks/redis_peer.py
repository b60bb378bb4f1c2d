"""A Redis stream that syncs each write, through redis-py and hiredis, on a Unix socket as our own clients are."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import redis

from benchmarks import results
from benchmarks.log_sides import Publisher, Side, crc

# No port, and no snapshot or rewrite to slow it.
_SETTINGS = {"port": 0, "appendonly": "yes", "appendfsync": "always", "save": "", "auto-aof-rewrite-percentage": 0}


@dataclass(frozen=True)
class RedisLog(Side):
    path: str

    def connect(self) -> redis.Redis:
        return redis.Redis(unix_socket_path=self.path, protocol=2, socket_timeout=None)

    @contextmanager
    def publisher(self) -> Iterator[Publisher]:
        with self.connect() as client:
            pipeline = client.pipeline(transaction=False)
            client.ping()

            def send(batches: list[bytes]) -> None:
                for batch in batches:
                    pipeline.execute_command("XADD", "quotes", "*", "b", batch)
                pipeline.execute()

            yield Publisher(send, pipeline.execute)
            client.delete("quotes")

    def follow(self, size: int, count: int, say_ready: Callable[[], None]) -> tuple[list[float], int]:
        batches, arrivals, last = [], [], b"0"
        with self.connect() as client:
            client.ping()
            say_ready()
            while len(batches) < count:
                [(_, entries)] = client.xread({"quotes": last}, count=max(min(100_000 // size, 1000), 1), block=0)
                arrivals += [time.monotonic()] * len(entries)
                batches += entries
                last = entries[-1][0]
        return arrivals, crc(fields[b"b"] for _, fields in batches)


@contextmanager
def log(folder: str) -> Iterator[RedisLog | None]:
    """None, with the reason printed, if it cannot run here."""
    if (program := shutil.which("redis-server")) is None:
        print("Redis is left out: there is no redis-server on the PATH. Debian has it under that name.")
        yield None
        return
    if not redis.utils.HIREDIS_AVAILABLE:
        raise SystemExit("redis-py would be slower than it can be: pip install hiredis")
    # Apart from the data, since a socket's path must be short.
    with tempfile.TemporaryDirectory() as short:
        side = RedisLog(f"{short}/socket")
        settings = _SETTINGS | {"dir": folder, "unixsocket": side.path}
        arguments = [each for name, value in settings.items() for each in (f"--{name}", str(value))]
        with subprocess.Popen([program, *arguments], stdout=subprocess.DEVNULL) as server:
            try:
                results.versions["Redis"] = _await_version(side, server)
                yield side
            finally:
                server.kill()


def _await_version(side: RedisLog, server: subprocess.Popen[bytes]) -> str:
    while server.poll() is None:
        with suppress(redis.ConnectionError), side.connect() as client:
            return client.info("server")["redis_version"]
        time.sleep(0.01)
    raise SystemExit("redis-server did not start")
