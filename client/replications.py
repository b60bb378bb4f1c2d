"""A plant's calls that copy streams between nodes."""

import logging
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from tickplant.client.connection import Connection
from tickplant.supervision.reference import RemoteRef

_POLL_SECONDS = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verification:
    """It is true if it is equal."""

    # For each: `name`, `source`, `target`, `equal`, `rows`, `from_row`, the two checksums and `difference`.
    pairs: list[dict[str, Any]]

    @property
    def equal(self) -> bool:
        return all(each["equal"] for each in self.pairs)

    @property
    def rows(self) -> int:
        """How many were found to be the same."""
        return sum(each["rows"] for each in self.pairs)

    @property
    def difference(self) -> str | None:
        """The first."""
        return next((f"{each['target']}: {each['difference']}" for each in self.pairs if not each["equal"]), None)

    def __bool__(self) -> bool:
        return self.equal


class ReplicationCalls(Connection):
    def replicate(self, name: str | None = None, *, replace: bool = False, **settings: Any) -> str:
        """Adds a replication, and returns its actor's name. docs/replication.md lists the settings.

        It returns once each target exists, or its pair has met trouble, which is then in its status. The same
        definition again does nothing, but for starting another single run. Another definition needs `replace`.
        """
        actor = self._add_replication(name, replace, settings)
        for row in self._once_connected(actor):
            if row["error"] and row["position"] is None:
                log.warning("%s: %s", row["name"], row["error"])
        return actor

    def replications(self, name: str | None = None) -> list[dict[str, Any]]:
        """For each pair: `name`, `source`, `target`, `state`, `position`, `lag` in rows, `lag_seconds` and `error`."""
        return list(self._call("pairs", name=name))

    def verify(self, name: str) -> Verification:
        """Compares each target with its source as that is now. A pair that is at work is first let catch up."""
        return Verification(
            RemoteRef(self._address, self._call("verify", name=name), timeout=self._timeout).ask("verify")
        )

    def _add_replication(self, name: str | None, replace: bool, settings: dict[str, Any]) -> str:
        # Only those who replicate need to hold the readers.
        from tickplant.project.replication.checking import default_name, in_plain_values, with_files_read

        settings = in_plain_values(with_files_read(settings, Path()))
        name = default_name(settings) if name is None else str(name).removeprefix("replication/")
        return str(self._call("replicate", name=name, settings=settings, replace=bool(replace)))

    def _once_connected(self, actor: str) -> list[dict[str, Any]]:
        """The status of the replication's processes, once each is under way or has said why it is not."""
        under_way, deadline = 0, monotonic() + self._timeout
        while True:
            rows = [each for each in self._call("status") if each["name"].partition(":")[0] == actor]
            ready = sum(
                each["position"] is not None
                or each["state"] in ("stopped", "failed", "suspended")
                or (each["error"] or "").startswith("waiting")
                for each in rows
            )
            if ready > under_way:
                under_way, deadline = ready, monotonic() + self._timeout
            if ready == len(rows) or monotonic() > deadline:
                return rows
            sleep(_POLL_SECONDS * len(rows) ** 0.5)
