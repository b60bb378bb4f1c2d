"""Plans a user's adapter, in a process of its own: importing its module runs the user's code."""

import os
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from tickplant.client.adapter import Adapter
from tickplant.project.adapters.planning import Plan, plan_adapter
from tickplant.supervision import host
from tickplant.transport.values import pack_value, unpack_value

search_path, path, *arguments, folder = unpack_value(sys.stdin.buffer.read())
# Whatever the module prints must not get into the answer.
answer = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:0], host.is_importing = search_path, True
module, _, name = path.partition(":")
try:
    kind = getattr(import_module(module), name)
    if not (isinstance(kind, type) and issubclass(kind, Adapter)):
        raise TypeError("it is not a subclass of tickplant.Adapter")
    plan = plan_adapter(kind, *arguments, folder=Path(folder))  # type: ignore[misc]
except BaseException as error:
    plan = Plan(errors=[(("class",), f"{path} cannot be used: {type(error).__name__}: {error}")])
answer.write(pack_value(asdict(plan)))
answer.flush()
# The module may have started threads.
os._exit(0)
