"""The threads in which a campaign's clients run."""

import threading
import traceback
from random import Random

import tickplant


class Client(threading.Thread):
    """Calls `run_once` until it is stopped. An error that the manual does not allow for goes into the history."""

    def __init__(self, name, site, history, seed):
        super().__init__(name=name, daemon=True)
        self.site, self.history, self.random = site, history, Random(f"{seed} {name}")
        self.stopping = threading.Event()
        self.plant = None

    def goes_on(self, mean_seconds=0.15):
        return not self.stopping.wait(self.random.uniform(0, 2 * mean_seconds))

    def run(self):
        while self.goes_on(0.05):
            try:
                # Short, so that clients do give up, and what their errors claim is put to the test.
                self.plant = self.plant or tickplant.connect(self.site.url, timeout=3)
                self.run_once()
            except (tickplant.UnavailableError, tickplant.DiskFullError, tickplant.OutcomeUnknownError) as error:
                self.history.note("gave up", client=self.name, error=str(error))
            except Exception:
                self.history.note("surprise", client=self.name, error=traceback.format_exc(-1))
                self.goes_on(1)
        if self.plant is not None:
            self.plant.close()

    def run_once(self):
        raise NotImplementedError
