"""The node's process from start to stop."""

import os
import resource
import shutil
import signal
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import build, node_settings
from tickplant.node.compiler import Compiler
from tickplant.node.door import Door
from tickplant.node.gateway import Gateway, check_exposure, url_of
from tickplant.node.node import Node
from tickplant.node.notifying import ServiceManager
from tickplant.node.pending import Pending, is_down
from tickplant.node.place import Place, check_folder, choose_node, listening_at_url, usual_folder
from tickplant.node.roster import STREAM_ACTOR, TABLE_ACTOR
from tickplant.project.node import NodeSpec
from tickplant.project.problems import Level
from tickplant.project.reading import read_project
from tickplant.storage.files import lock_folder, make_folder
from tickplant.supervision.directory import Directory
from tickplant.supervision.logs import log_as, parse_level
from tickplant.supervision.processes import Launcher
from tickplant.transport.reactor import Reactor
from tickplant.transport.server import Server
from tickplant.tuples.errors import UnavailableError

_PRELOAD = [STREAM_ACTOR.partition(":")[0], TABLE_ACTOR.partition(":")[0]]
# A socket's path holds about 100 bytes.
_LONGEST_TEMPORARY_FOLDER = 60


@dataclass
class Settings:
    # Those of NodeSpec. They come before the project's.
    given: dict[str, Any]
    project: str | None = None
    # The streams and tables whose stored rows may go, if the project cannot keep them.
    discard: Sequence[str] = ()
    name: str | None = None
    # Known only to the program that embeds the node.
    owner_secret: str | None = None


def run(settings: Settings, on_ready: Callable[[str, str | None], None], owner_pipe: int | None = None) -> None:
    """Returns after SIGTERM, SIGINT or SIGHUP, or when the owner's pipe closes, once every actor has stopped.

    `on_ready` is given the node's address, and the gateway's if it has one.
    """
    project = None if settings.project is None else read_project(Path(settings.project))
    # An embedded node runs the whole of a project, whatever nodes it has.
    here = None if settings.owner_secret else choose_node(project, settings.name)
    name = here or settings.name or "local"
    chosen = ({} if project is None else node_settings(project, here)) | settings.given
    if project is not None and here is not None:
        chosen = listening_at_url(project, here, chosen) | chosen
        if "data" not in chosen:
            chosen["data"] = usual_folder(project, here)
    spec = NodeSpec(**chosen)
    log_as(f"node/{name}", level := parse_level(spec.log_level))
    if project is not None and project.problems.of(Level.ERROR):
        # Its data folder may be among what could not be read, so none is made.
        build(project, Compiler(), here).project.problems.raise_errors("it cannot run")
    check_exposure(spec)
    allow_many_files()
    reactor, folder = Reactor(), Path(spec.data).absolute()
    manager = ServiceManager(reactor, is_embedded=owner_pipe is not None)
    with ExitStack() as stack:
        stack.callback(os.close, _claim(folder))
        check_folder(catalogue := Catalogue(folder), project, here)
        short = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER else "/tmp"
        stack.callback(shutil.rmtree, runtime := tempfile.mkdtemp(prefix="tickplant-", dir=short), ignore_errors=True)
        # systemd clears old files out of /tmp, but not out of a folder that is locked.
        stack.callback(os.close, lock_folder(Path(runtime), wait=False))
        stack.callback((launcher := Launcher(reactor, runtime, _PRELOAD)).close)
        stack.callback((server := Server(reactor, lambda session, hello: door.accept(session, hello))).close)
        stack.callback((door := Door(server, spec.keys, settings.owner_secret)).close)
        url = url_of("tcp", spec.advertise or spec.host, server.listener.bind_tcp(spec.host, spec.port))
        placement = [name, spec.generation] if spec.generation or here else None
        orders = {"url": url, "host": spec.host, "ports": spec.port_range(), "placement": placement}
        directory = Directory(reactor, launcher, orders | {"has_peers": here is not None}, level)
        stack.callback((gateway := Gateway(spec, "http_port" in chosen, reactor, runtime)).close)
        place = Place(name, spec, url, here is not None, [name, *(project.nodes if project else ())])
        node = Node(directory, server, catalogue, place, settings.owner_secret, gateway.services)
        node.open(door)
        _stop_on_request(reactor, node.close, owner_pipe)
        tree, step = directory.tree, node.start(project, settings.discard)
        while isinstance(step, Pending) and not tree.is_closing:
            reactor.run_until(lambda: tree.is_closing or step.is_due())  # noqa: B023
            step = step.result()
        failure = gateway.failure(tree)
        if failure is not None:
            node.close()
        if not tree.is_closing:
            on_ready(url, gateway.url)
            manager.tell("READY=1", f"STATUS=serving {url}")
        reactor.run_until(lambda: tree.is_closing)
        manager.tell("STOPPING=1")
        reactor.run_until(lambda: tree.is_closing and all(map(is_down, tree.by_name.values())))
        if (error := failure or node.failure) is not None:
            raise error


def _claim(folder: Path) -> int:
    try:
        make_folder(folder)
        return lock_folder(folder, wait=False)
    except BlockingIOError:
        raise UnavailableError(f"another node is using {folder}; stop it, or choose another data folder") from None
    except OSError as error:
        raise UnavailableError(f"cannot use {folder} as a data folder: {error.strerror}") from None


def allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536) if hard > 0 else 10_240), hard))


def _stop_on_request(reactor: Reactor, stop: Callable[[], None], owner_pipe: int | None) -> None:
    def on_readable(descriptor: int) -> None:
        reactor.unwatch(descriptor)
        stop()

    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    is_under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGTERM, signal.SIGINT, *([] if is_under_nohup else [signal.SIGHUP])):
        signal.signal(number, lambda *_: None)
    reactor.watch(signalled, lambda: on_readable(signalled))
    if owner_pipe is not None:
        reactor.watch(owner_pipe, lambda: on_readable(owner_pipe))
