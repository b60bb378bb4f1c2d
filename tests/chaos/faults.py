"""The faults. Each method returns what it hit, or None if it found nothing to hit, and then it does not count."""

import errno
import resource
import signal
import threading
from contextlib import suppress
from random import Random
from time import monotonic, sleep

import psutil

from tests.chaos.disk import Trap
from tests.chaos.ending import take_spool

WEIGHTS = {
    "kill": 16,
    "kill_at_a_write": 14,
    "kill_in_recovery": 10,
    "stop": 10,
    "lose_an_acknowledgement": 10,
    "step_the_clock": 7,
    "fill_the_disk": 8,
    "fail_a_sync": 10,
    "starve_of_descriptors": 8,
    "spoil_a_checkpoint": 4,
    "kill_the_node": 1,
    "cut_the_power": 4,
}
_TRAP_SECONDS = 0.7


class Faults:
    """They overlap: one that lasts is ended by a timer, and none waits for the plant to recover."""

    def __init__(self, history, seed, kinds):
        self._history, self._seed, self._timers = history, seed, []
        self._kinds, self._count, self._misses = kinds, 0, 0

    def inject(self, sites):
        """The seed fixes the order of the kinds, which begins with one of each. One that misses is tried again."""
        kinds = self._kinds
        [kind] = Random(f"{self._seed} {self._count}").choices(kinds, [WEIGHTS[each] for each in kinds])
        if self._count < len(kinds):
            kind = Random(self._seed).sample(kinds, len(kinds))[self._count]
        self._random = random = Random(f"{self._seed} {self._count} {self._misses}")
        [site] = random.choices(sites, [4, 1][: len(sites)])
        began = self._history.now
        # A node that is starting is left alone at times, or too few rows would get through.
        is_due = site.is_ready or (site.actors and self._count % 3 == 0)
        if is_due and (hit := getattr(self, kind)(site)) is not None:
            self._history.note("fault", kind=kind, site=site.name, began=began, **hit)
            self._count, self._misses = self._count + 1, 0
            sleep(random.uniform(0, 0.3))
            return True
        self._misses += bool(is_due)
        sleep(0.02)
        return False

    def end_all(self):
        while self._timers:
            self._timers.pop().join()

    def kill(self, site):
        name, pid = self._victim(site, "forker")
        return {"target": name, "pids": [pid]} if site.signal(pid, signal.SIGKILL) else None

    def kill_at_a_write(self, site):
        return self._trap(site, Trap.KILL, self._path(site), self._random.randint(1, 12))

    def kill_in_recovery(self, site):
        """Kills an actor, and then kills or stops its successor as it starts."""
        name, pid = self._victim(site)
        kind, _, short = name.partition("/")
        if not site.signal(pid, signal.SIGKILL):
            return None
        if kind == "stream" and (hit := self._trap(site, Trap.KILL, f"streams/{short}-", self._random.randint(1, 9))):
            return {"target": name, "pids": [pid, *hit["pids"]]}
        deadline, successor = monotonic() + _TRAP_SECONDS, None
        while successor in (None, pid) and monotonic() < deadline and site.look():
            successor = site.actors.get(name, {}).get("pid")
        sleep(self._random.uniform(0, 0.03))
        site.signal(successor, self._random.choice([signal.SIGKILL] * 3 + [signal.SIGSTOP]))
        self._after(0.5, lambda: site.signal(successor, signal.SIGCONT))
        return {"target": name, "pids": [pid, successor]}

    def stop(self, site):
        """For long enough, at times, that the node replaces it, or that links give up on it."""
        name, pid = self._victim(site, "forker", "node", "node")
        if not site.signal(pid, signal.SIGSTOP):
            return None
        self._after(self._random.choices([0.2, 1, 3.5, 12], [6, 6, 3, 1])[0], lambda: site.signal(pid, signal.SIGCONT))
        return {"target": name, "pids": [pid]}

    def lose_an_acknowledgement(self, site):
        hit = self._trap(site, Trap.LOSE_REPLY, self._path(site, only_streams=True), 1)
        return hit and hit | {"pids": []}

    def step_the_clock(self, site):
        seconds = self._random.choice([-1, 1]) * self._random.choice([0, 0.5, 30, 2 * 3600, 8 * 86400])
        if site.disk.control.clock_offset_ns == (offset := int(seconds * 1e9)):
            return None
        site.disk.control.clock_offset_ns = offset
        return {"target": f"{seconds:+} s", "pids": []}

    def fill_the_disk(self, site):
        if (control := site.disk.control).is_full:
            return None
        control.room, control.is_full = self._random.choice([0, self._random.randrange(2000)]), 1
        self._after(self._random.uniform(0.2, 1), lambda: setattr(control, "is_full", 0))
        return {"target": f"{control.room} bytes left", "pids": []}

    def fail_a_sync(self, site):
        trap = self._random.choice([Trap.FAIL_SYNC, Trap.FAIL_SYNC_AND_EVICT])
        error = self._random.choice([errno.EIO, errno.EIO, errno.ENOSPC])
        if self._random.random() < 0.3:
            # The sync that fails is then that of the recovery.
            path = self._path(site, only_streams=True)
            first = self._trap(site, Trap.KILL, path, self._random.randint(1, 4))
            second = first and self._trap(site, trap, path, 1, error)
            if first and not second:
                self._history.note("fault", kind="kill_at_a_write", site=site.name, began=self._history.now, **first)
            return second and second | {"pids": first["pids"] + second["pids"]}
        return self._trap(site, trap, self._path(site), self._random.randint(1, 2), error)

    def starve_of_descriptors(self, site):
        """Some other actor is killed meanwhile, so that the starved one has connections to make or to accept."""
        name, pid = self._victim(site, "forker", "node", "node")
        if (control := site.disk.control).starved_pid or (process := site.process(pid)) is None:
            return None
        try:
            limits, held = process.rlimit(resource.RLIMIT_NOFILE), process.num_fds()
            control.starved_pid = pid
            process.rlimit(resource.RLIMIT_NOFILE, (max(held + self._random.randint(-8, 2), 3), limits[1]))
        except psutil.Error:
            control.starved_pid = 0
            return None

        def feed():
            control.starved_pid = 0
            with suppress(psutil.Error):
                process.rlimit(resource.RLIMIT_NOFILE, limits)

        self._after(self._random.uniform(0.3, 1.2), feed)
        return {"target": name, "pids": [pid, *(self.kill(site) or {}).get("pids", [])]}

    def spoil_a_checkpoint(self, site):
        """Cuts it or flips a bit, and kills its table so that it is read."""
        if not (paths := sorted(site.disk.root.glob("data/tables/*.checkpoint"))):
            return None
        path = self._random.choice(paths)
        name = f"table/{path.name.partition('-')[0]}"
        with suppress(FileNotFoundError), path.open("r+b") as file:
            if content := file.read():
                file.seek(at := self._random.randrange(len(content)))
                is_cut = self._random.random() < 0.5
                file.truncate() if is_cut else file.write(bytes([content[at] ^ 1 << self._random.randrange(8)]))
                file.flush()
                site.signal(pid := site.actors.get(name, {}).get("pid"), signal.SIGKILL)
                return {"target": name, "pids": [pid]}
        return None

    def kill_the_node(self, site):
        site.stop()
        site.start()
        if is_twice := self._random.random() < 0.3:
            self._trap(site, Trap.POWER_OFF, "", self._random.randint(1, 100), seconds=5)
            site.stop()
            site.disk.control.is_off = 0
            site.start()
        return {"target": "node, again as it recovered" if is_twice else "node", "pids": []}

    def cut_the_power(self, site):
        """In the middle of some change to the disk, and at times again during the recovery."""
        self._trap(site, Trap.POWER_OFF, self._path(site), self._random.randint(1, 12))
        self._lose_power(site)
        if is_twice := self._random.random() < 0.2:
            self._trap(site, Trap.POWER_OFF, "", self._random.randint(1, 100), seconds=5)
            self._lose_power(site)
        return {"target": "node, again as it recovered" if is_twice else "node", "pids": []}

    def _lose_power(self, site):
        site.disk.control.is_off = 1
        site.stop()
        site.disk.lose_unsynced(self._random)
        take_spool(site, self._history)
        site.start()

    def _victim(self, site, *others):
        """Streams have the most to lose, and so are picked more often."""
        actors = site.actors
        busy = [name for name in actors if name.partition("stream/")[2] in ("Trades", "Quotes", "Ticks")]
        name = self._random.choice([*sorted(actors), *busy, *busy, *others] or ["forker"])
        return name, site.node.pid if name == "node" else site.forker() if name == "forker" else actors[name]["pid"]

    def _path(self, site, only_streams=False):
        streams = [name[7:] for name in site.actors if name.startswith("stream/") and "." not in name]
        paths = [f"streams/{name}-" for name in [*sorted(streams), "Trades", "Quotes"]]
        more = ["", "/spool/", "/jobs/", ".base", ".checkpoint", "catalogue"] if "spool/out" in site.actors else [""]
        return self._random.choice(paths if only_streams else paths + more)

    def _trap(self, site, trap, path, countdown, error=0, seconds=_TRAP_SECONDS):
        control, deadline = site.disk.control, monotonic() + seconds
        site.disk.set_trap(trap, path, countdown, error)
        while not control.sprung_by and monotonic() < deadline:
            sleep(0.002)
        control.trap = Trap.NONE
        if not control.sprung_by:
            sleep(0.01)  # It may have been springing.
        return {"target": path, "pids": [control.sprung_by]} if control.sprung_by else None

    def _after(self, seconds, action):
        self._timers.append(timer := threading.Timer(seconds, action))
        timer.start()
