"""Forks a customer for each line that it reads, which spares each the time of importing. Prints its process id.

A customer appends each message to a file, with its position on the same line, and begins from the last whole line.
"""

import os
import signal
import sys
from pathlib import Path

import tickplant


def take_messages(url, path, is_classic):
    whole = path.read_bytes().rpartition(b"\n")
    os.truncate(path, len(whole[0] + whole[1]))
    _, last, _, position = whole[0].rpartition(b"\n")[2].decode().split() or (None, -1, None, None)
    with tickplant.connect(url, timeout=60).replay_session("alice") as session, path.open("ab", buffering=0) as file:
        if is_classic:
            session.subscribe("X")
            session.replay("X", int(last) + 1, -1)
        else:
            session.resume("X", position)
        for event in session:
            assert event.status != "REJECTED", event.reason
            if event.kind == "message":
                file.write(f"{event.week} {event.sequence} {event.row['n']} {event.position}\n".encode())


if __name__ == "__main__":
    child = 0
    try:
        for line in sys.stdin:
            if child:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            if not (child := os.fork()):
                take_messages(sys.argv[1], Path(sys.argv[2]), line.strip() == "classic")
                os._exit(1)
            print(child, flush=True)
    finally:
        if child:
            os.kill(child, signal.SIGKILL)
