"""An embedded node. Its owner sends the settings on standard input, hears back there, and holds that open."""

import json
import os
import shutil
import sys
from contextlib import suppress

from tickplant.node.process import Settings, run
from tickplant.tuples.errors import Error, error_to_wire


def _report(*outcome: object) -> None:
    with suppress(ConnectionError):  # The owner has gone, which stops the node.
        os.write(0, json.dumps(outcome).encode() + b"\n")


settings = json.loads(sys.stdin.readline())
is_scratch = settings.pop("is_scratch")
try:
    run(Settings(**settings), lambda *urls: _report("ready", urls), owner_pipe=0)
except Error as error:
    _report("error", error_to_wire(error))
    sys.exit(1)
finally:
    # An owner that was killed cannot do it.
    if is_scratch:
        shutil.rmtree(settings["given"]["data"], ignore_errors=True)
