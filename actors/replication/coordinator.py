"""The process of a replication with several pairs. It has the node run them, and copies nothing itself."""

from __future__ import annotations

from typing import Any

from tickplant.actors.replication.ends import ends_of
from tickplant.actors.replication.errands import Errands, Steps
from tickplant.project.replication.spec import ReplicationSpec
from tickplant.supervision.actor import ProcessActor
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS
from tickplant.tuples.errors import Error, HaltError

_LOOK_SECONDS = 0.5


class CoordinatorActor(ProcessActor):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__()
        self._spec = ReplicationSpec(**settings)
        self._source, _ = ends_of(self._spec, "", "", self._host.url)
        self._errands = Errands(self._host, DEFAULT_TIMEOUT_SECONDS if self._spec.runs_once else None)

    def on_start(self) -> None:
        self._errands.run(self._run())

    def on_suspend(self) -> None:
        """Having this lets it be suspended, which holds its errands."""

    def _run(self) -> Steps[None]:
        try:
            yield from self._keep_pairs()
        except Error as error:
            raise HaltError(str(error)) from None
        self.stop()

    def _keep_pairs(self) -> Steps[None]:
        errands, spec, url, name = self._errands, self._spec, self._host.url, self._host.name
        running = None
        while True:
            pairs = (
                running if running is not None and spec.runs_once else (yield from self._wanted_pairs(running is None))
            )
            if pairs != running:
                if not (yield from errands.call(url, "run_pairs", name=name, pairs=pairs)):
                    yield from errands.pause(_LOOK_SECONDS)
                    continue
                running = pairs
                self._host.pulse.set_row(len(pairs))
            states = yield from errands.call(url, "pairs", name=name)
            failed = [each["target"] for each in states if each["state"] == "failed"]
            errands.trouble = (
                f"{len(failed)} of {len(states)} pairs failed: {', '.join(failed[:10])}" if failed else None
            )
            if spec.runs_once and all(each["state"] in ("finished", "stopped", "failed") for each in states):
                if errands.trouble:
                    raise HaltError(errands.trouble)
                return
            yield from errands.pause(_LOOK_SECONDS)

    def _wanted_pairs(self, is_first_look: bool) -> Steps[list[tuple[str, str]]]:
        if not self._spec.replicate_all_streams:
            return self._spec.pairs
        names = yield from self._errands.call(self._source.url, "stream_names")
        pairs = self._spec.pairs_among(names)
        # It may name a stream that is yet to come, but a slip would copy the very one that was to be left out.
        absent = {each.casefold(): each for each in self._spec.exclude_streams if each not in names}
        for name, _ in pairs if is_first_look else ():
            if slip := absent.get(name.casefold()):
                raise HaltError(f"exclude-streams names {slip}, and the source's stream is {name}; letter case matters")
        return pairs
