"""The least actor. It has its own module, since its process would otherwise hold what the benchmarks import."""

import os

import tickplant


class Echo(tickplant.Actor):
    def on_receive(self, message: object) -> int:
        return os.getpid()
