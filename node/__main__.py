"""An embedded node. Its owner sends the settings on standard input, hears back there, and holds that open."""

import json
import os
import sys

from tickplant.node.process import Settings, run
from tickplant.tuples.errors import Error, error_to_wire


def _report(*outcome: object) -> None:
    os.write(0, json.dumps(outcome).encode() + b"\n")


try:
    run(Settings(**json.loads(sys.stdin.readline())), lambda url: _report("ready", url), owner_pipe=0)
except Error as error:
    _report("error", error_to_wire(error))
    sys.exit(1)
