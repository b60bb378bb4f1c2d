"""Runs a plant, its clients and the faults, and returns the history."""

import threading
import traceback
from contextlib import ExitStack

from tests.chaos import patches
from tests.chaos.disk import build_shim
from tests.chaos.ending import PATIENCE_SECONDS, await_, note_ending, note_incidents
from tests.chaos.faults import WEIGHTS, Faults
from tests.chaos.history import History
from tests.chaos.readers import readers
from tests.chaos.sites import Site
from tests.chaos.writers import writers

_FAULTS_BETWEEN_CALMS = 50


class _StuckError(Exception):
    pass


def run(folder, seed, count, kinds=tuple(WEIGHTS), without=None, is_whole=True, is_enough=lambda history: False):
    """Unless `is_whole`, the plant is one node with two streams and a table. `is_enough` may end it early."""
    history, shim = History(), build_shim(folder)
    common = folder, shim, patches.checked(patches.FREQUENT_CHECKPOINTS + patches.WITHOUT.get(without, [])), history
    sites = [Site("a", "a" if is_whole else "streams", *common)]
    if is_whole:
        sites.append(Site("b", "b", *common, source=sites[0].url))
    writing = writers(sites[0], history, seed, is_whole)
    reading, faults = readers(sites, history, seed, writing), Faults(history, seed, kinds)
    with ExitStack() as stack:
        for site in sites:
            stack.enter_context(_Watch(site))
        stack.callback(_stop, [*writing, *reading], history)
        stack.callback(faults.end_all)
        try:
            _calm(sites, history)
            for client in [*writing, *reading]:
                client.start()
            await_(history, "the first rows", lambda: _has_begun(history))
            while (done := len(history.of("fault"))) < count and not is_enough(history):
                _tend(sites, history)
                if faults.inject(sites) and (done + 1) % _FAULTS_BETWEEN_CALMS == 0:
                    faults.end_all()
                    _calm(sites, history)
                    if is_whole:
                        note_incidents(sites[0], history)
                if history.now - max((each["at"] for each in history.of("fault")), default=history.now) > 120:
                    raise _StuckError("no fault has found a target for two minutes")
            faults.end_all()
            _calm(sites, history)
            _stop(writing, history)
            note_ending(sites, history)
        except Exception:
            history.note("surprise", client="the campaign", error=traceback.format_exc(-3))
    return history


def _has_begun(history):
    return any(range(*each["span"]) for each in history.of("written", outcome="stored"))


def _tend(sites, history):
    for site in sites:
        if (code := site.node.poll()) is not None:
            history.note("ended", site=site.name, actor="node", pid=site.node.pid, error=f"exit code {code}", lived=0)
            site.stop()
            site.start()


def _calm(sites, history):
    """Every actor must come back, with no help unless it has used up its restarts."""

    def serves(site):
        if any("is damaged" in each["error"] for each in history.of("failed")):
            raise _StuckError("a stream is damaged")
        if is_up := site.look():
            site.start_failed()
        return is_up and site.actors and all(row["state"] == "running" for row in site.actors.values())

    await_(history, "recovery", lambda: _tend(sites, history) or all(map(serves, sites)))
    if history.of("stuck"):
        raise _StuckError([row for site in sites for row in site.actors.values() if row["state"] != "running"])


def _stop(clients, history):
    for client in clients:
        client.stopping.set()
    for client in filter(threading.Thread.is_alive, clients):
        client.join(PATIENCE_SECONDS)
        if client.is_alive():
            history.note("stuck", what=client.name)


class _Watch(threading.Thread):
    def __init__(self, site):
        super().__init__(daemon=True)
        self._site, self._stopping = site, threading.Event()

    def __enter__(self):
        self._site.start()
        self.start()

    def run(self):
        while not self._stopping.wait(0.1):
            self._site.look()

    def __exit__(self, *exception):
        self._stopping.set()
        self.join()
        self._site.close()
