"""An actor's process from fork to exit."""

import faulthandler
import fcntl
import importlib
import importlib.machinery
import importlib.util
import io
import logging
import os
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from functools import reduce
from typing import Any, NoReturn

import msgpack

from tickplant.supervision import host
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.control import Channel, Pulse
from tickplant.supervision.logs import keep_secret, log_as, without_secrets
from tickplant.supervision.specs import Ending
from tickplant.transport.background import finish_calls
from tickplant.transport.values import SCRIPT_MODULE, unpack_value
from tickplant.tuples.errors import ActorError, DamageError, Error, HaltError, ReconnectError, UnavailableError

log = logging.getLogger(__name__)


def run_child(control_end: int, lifeline: int, pulse: int, orders_file: int) -> NoReturn:
    code = 1
    try:
        for descriptor in (control_end, lifeline, pulse):
            os.set_inheritable(descriptor, False)
        os.setsid()
        _die_with_node(lifeline)
        faulthandler.enable(pulse)
        faulthandler.register(signal.SIGUSR1, pulse)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # What it prints should not wait in a buffer that a kill would lose.
            sys.stdout.reconfigure(line_buffering=True)
        orders = msgpack.unpackb(os.pread(orders_file, os.fstat(orders_file).st_size, 0))
        os.close(orders_file)
        log_as(orders["name"], orders["log_level"])
        keep_secret(orders["secrets"])
        _run(orders, Channel(socket.socket(fileno=control_end)), Pulse(pulse))
        code = 0
    except BaseException:
        log.exception("the process could not be set up")
    finally:
        with suppress(Exception):
            sys.stdout.flush()
        os._exit(code)


def _die_with_node(lifeline: int) -> None:
    """The node holds the other end of this pipe. When that closes, this process and all that it started are killed."""

    def wait_and_kill(timeout: float | None) -> None:
        if select.select([lifeline], [], [], timeout)[0]:
            os.killpg(0, signal.SIGKILL)

    if not hasattr(fcntl, "F_SETSIG"):
        threading.Thread(target=wait_and_kill, args=[None], daemon=True).start()
        return
    # The kernel sends the signal, so it works even if this process is hung or stopped.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    wait_and_kill(0)


def _run(orders: dict[str, Any], control: Channel, pulse: Pulse) -> None:
    this = host.Host(orders, control, pulse)
    try:
        actor_class = _load_class(orders["actor_class"], orders["search_path"], orders["script"])
        args, kwargs = unpack_value(orders["arguments"])
        _start(actor_class, args, kwargs)
    except BaseException as error:
        this.note_failure(error)
    failure = this.failure
    if failure is None:
        control.send("ending", Ending.NORMAL.value, None, "")
    else:
        # A class that cannot be loaded or constructed the first time is its author's mistake, and is not tried again.
        hopeless = isinstance(failure, DamageError | HaltError) or (orders["is_first"] and this.actor is None)
        # A partition may outlast any number of restarts.
        is_cut_off = orders["has_peers"] and isinstance(failure, UnavailableError) and not hopeless
        waits = is_cut_off or isinstance(failure, ReconnectError)
        ending = Ending.RECONNECT if waits else Ending.FATAL if hopeless else Ending.CRASH
        text = str(failure) if isinstance(failure, Error) else f"{type(failure).__name__}: {failure}"
        trace = "" if isinstance(failure, Error) else "".join(traceback.format_exception(failure))
        control.send("ending", ending.value, without_secrets(text)[:2000], without_secrets(trace)[-20_000:])
    this.close()
    finish_calls()


def _start(actor_class: type[ProcessActor], args: list[Any], kwargs: dict[str, Any]) -> None:
    try:
        actor_class.start(*args, **kwargs)
    except AttributeError as error:
        if isinstance(error.obj, actor_class) and "actor_inbox" not in vars(error.obj):
            raise ActorError(f"{actor_class.__name__}.__init__ must begin with super().__init__(): {error}") from None
        raise


def _load_class(path: str, search_path: list[str], script: str | None) -> type[ProcessActor]:
    module_name, _, class_name = path.partition(":")
    sys.path[:0] = search_path
    importlib.invalidate_caches()
    host.is_importing = True
    try:
        module = importlib.import_module(module_name) if script is None else _load_script(script)
    except ModuleNotFoundError as error:
        raise ActorError(f"{path} cannot be imported on its node: {error}") from None
    finally:
        host.is_importing = False
    found = reduce(lambda outer, name: getattr(outer, name, None), class_name.split("."), module)
    if found is None:
        raise ActorError(f"{script or module_name} has no class {class_name}; define it outside any `__main__` guard")
    if not (isinstance(found, type) and issubclass(found, ProcessActor)):
        raise ActorError(f"{path} is not a subclass of tickplant.Actor")
    return found


def _load_script(path: str) -> Any:
    loader = importlib.machinery.SourceFileLoader(SCRIPT_MODULE, path)
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(SCRIPT_MODULE, loader, origin=path))
    module.__file__ = path
    sys.modules[SCRIPT_MODULE] = sys.modules["__main__"] = module
    sys.argv = [path]
    loader.exec_module(module)
    return module
