"""A process that has imported what actors need, and forks one for each request. That makes a restart take
milliseconds, and lets actors share the imported pages. It never starts a thread or opens a ZeroMQ socket."""

import ctypes
import errno
import gc
import importlib
import os
import select
import shutil
import signal
import socket
import sys
from contextlib import suppress

from tickplant.supervision.child import run_child
from tickplant.supervision.control import LAUNCH_NUMBER, Channel

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_DESCRIPTORS = 4


def serve(node: socket.socket, runtime_folder: str) -> None:
    ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    reports = Channel(node)
    launches: dict[int, int] = {}
    while True:
        readable = select.select([node.fileno(), ended], [], [])[0]
        if ended in readable:
            os.read(ended, 4096)
            while launches and (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                reports.send("ended", launches.pop(reaped[0]), os.waitstatus_to_exitcode(reaped[1]))
        if node.fileno() not in readable:
            continue
        request = b""
        with suppress(ConnectionError):
            request, descriptors, _, _ = socket.recv_fds(node, LAUNCH_NUMBER.size, _DESCRIPTORS)
        if not request:
            # A node that was killed cannot tidy up after itself.
            shutil.rmtree(runtime_folder, ignore_errors=True)
            return
        [number] = LAUNCH_NUMBER.unpack(request)
        if len(descriptors) < _DESCRIPTORS:  # The kernel drops those for which this process has no room.
            reports.send("refused", number, os.strerror(errno.EMFILE))
        elif (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in (node.detach(), ended, wake):
                os.close(descriptor)
            run_child(*descriptors)
        else:
            launches[pid] = number
            reports.send("forked", number, pid)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    for module in sys.argv[3:]:
        importlib.import_module(module)
    # The collector would otherwise write to every preloaded object, and so copy its page in every child.
    gc.collect()
    gc.freeze()
    # Importing frees megabytes, which glibc would otherwise keep.
    if hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
        # But a busy actor would give back and fault in the same few megabytes for every batch.
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
