"""A plant's calls that publish changes as files."""

import os
from typing import Any

from tickplant.client.connection import Connection
from tickplant.client.history import _to_time
from tickplant.project.settings import plain
from tickplant.supervision.reference import RemoteRef


class SpoolCalls(Connection):
    def create_spool(
        self,
        name: str,
        *,
        config: str | os.PathLike[str],
        spool: str | os.PathLike[str],
        source: str,
        replace: bool = False,
        **settings: Any,
    ) -> None:
        """Adds `spool/NAME`, which writes the source's changes to subscribers' folders on the node's host.

        docs/spool.md lists its settings. Creating what exists with the same ones does nothing, and with others needs
        `replace`.
        """
        folders = {"config": config, "spool": spool}
        settings |= {each: os.path.abspath(os.path.expanduser(path)) for each, path in folders.items()}
        given = {each: plain(value) for each, value in settings.items()} | {"source": source}
        self._call("create_job", kind="spool", name=name, settings=given, replace=bool(replace))

    def spools(self) -> list[dict[str, Any]]:
        """Each spool's settings, and its `name`, `id`, `origin` and when it was `created`."""
        return list(self._call("jobs", kind="spool"))

    def run_spool(self, name: str) -> list[dict[str, Any]]:
        """Publishes all that is waiting, whatever the schedule, and lists the files that this call delivered.

        If a subscriber is held back, it raises an error once the others have their files.
        """
        return list(self._spool(name).run().get())

    def preview_spool(self, name: str, subscriber: str | None = None) -> list[dict[str, Any]]:
        """What each line of each group matches now."""
        return list(self._spool(name).preview(subscriber).get())

    def redeliver(self, name: str, subscriber: str, start: int | str | None = None, *, from_time: Any = None) -> None:
        """Moves a subscriber to a row number, a position, "beginning", "now", or what was stored from a time on."""
        self._spool(name).redeliver(subscriber, start, _to_time(from_time, "from_time")).get()

    def _spool(self, name: str) -> Any:
        actor = self._call("lookup", name=f"spool/{name.removeprefix('spool/')}")
        return RemoteRef(self._address, actor, timeout=self._timeout).proxy()
