"""What a campaign did and saw, as plain events."""

import json
from collections import defaultdict
from time import monotonic


class History:
    def __init__(self):
        self._events, self._began = defaultdict(list), monotonic()

    @property
    def now(self):
        return monotonic() - self._began

    def note(self, event, **fields):
        self._events[event].append({"event": event, "at": self.now, **fields})

    def of(self, event, **wanted):
        return [each for each in self._events[event] if wanted.items() <= each.items()]

    def save(self, path):
        events = sorted((each for kind in self._events.values() for each in kind), key=lambda each: each["at"])
        path.write_text("".join(json.dumps(each) + "\n" for each in events))
