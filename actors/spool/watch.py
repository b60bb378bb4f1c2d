"""Subscribers' files as they change. A file that is still being saved must not be taken at its word."""

from dataclasses import dataclass
from pathlib import Path
from time import monotonic, time_ns

from tickplant.project.files import FileError
from tickplant.project.spool.subscriptions import Subscription, read_subscription, stamps_of


@dataclass
class _Version:
    stamps: list[tuple[int, int, int, str]]
    # By the monotonic clock, so that files stamped with a future time settle too.
    settles_at: float
    subscription: Subscription | None = None


class Watch:
    def __init__(self, config: Path, settle_seconds: float) -> None:
        self._config, self._settle_seconds = config, settle_seconds
        self._versions: dict[str, _Version] = {}

    def subscription(self, name: str) -> Subscription | None:
        """The same object until its files change, and None until they have settled. Raises FileError."""
        stamps = stamps_of(self._config / name)
        if (version := self._versions.get(name)) is None or version.stamps != stamps:
            age = max(time_ns() - max(stamps, default=[0])[0], 0) / 1e9
            version = self._versions[name] = _Version(stamps, monotonic() + self._settle_seconds - age)
        if version.subscription is None and monotonic() >= version.settles_at:
            try:
                version.subscription = read_subscription(self._config / name)
            except FileError:
                if self.is_unchanged(name):
                    raise
        return version.subscription

    def is_unchanged(self, name: str) -> bool:
        """Since `subscription` was last asked."""
        return self._versions[name].stamps == stamps_of(self._config / name)

    def keep_only(self, names: list[str]) -> None:
        self._versions = {name: self._versions[name] for name in names if name in self._versions}
