"""The streams, tables and jobs that a data folder holds, and where their files are."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tickplant.node.contents import Contents, Entry, Job
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.storage.files import NO_ROOM, make_folder, unfinished, write_whole
from tickplant.storage.log import Log
from tickplant.storage.reaches import reach_path
from tickplant.tuples.errors import DamageError, DiskFullError, Error

FORMAT_VERSION = 1

# What is stored of an entry beside its spec, and what its absence means.
_ENTRY_KEYS = {"origin": None, "created": None, "revision": 0}


class Catalogue(Contents):
    """A change is on disk before it is in memory. It deletes only files that it has recorded as dropped."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._path = folder / "catalogue.json"
        self.cache_path = folder / "tables" / "compiled.cache"
        self._dropped: list[str] = []
        if self._path.exists():
            self._load()
        elif any(folder.glob("streams/*/*.log")):
            raise DamageError(f"{self._path} is missing, though {folder} holds streams; restore it from a copy")
        else:
            self._save(self, [])
        make_folder(folder / "tables")
        for path in list(self._dropped):
            self.delete_files(path)

    def stream_path(self, entry: Entry[StreamSpec]) -> Path:
        return self._folder / "streams" / entry.file_name

    def checkpoint_path(self, entry: Entry[TableSpec | DerivedSpec]) -> Path:
        return self._folder / "tables" / f"{entry.file_name}{f'.{entry.revision}' * bool(entry.revision)}.checkpoint"

    def state_path(self, job: Job) -> Path:
        return self._folder / "jobs" / f"{job.kind}-{job.name[:40]}-{job.identity}.state"

    def become(self, new: Contents) -> list[str]:
        """All at once or not at all. Returns what to give to `delete_files` once its actors have stopped."""
        if self._listed(new) == self._listed(self):
            # A node must start on a full disk.
            self._adopt(new)
            return []
        had = self._paths(self)
        made = [entry for entry in new.streams.values() if self.stream_path(entry) not in had]
        # The logs come first, so that a stream whose log is missing has lost it, and is not merely new.
        try:
            for entry in made:
                Log.create(self.stream_path(entry), entry.identity, entry.spec.schema())
        except OSError as error:
            for entry in made:
                shutil.rmtree(self.stream_path(entry), ignore_errors=True)
            raise self._cannot_write(error) from None
        dropped = sorted(str(path.relative_to(self._folder)) for path in had - self._paths(new))
        self._save(new, self._dropped + dropped)
        return dropped

    def delete_files(self, dropped: str) -> None:
        kind, name = Path(dropped).parts[-2:]
        path = self._folder / kind / name
        if name.endswith(".reach"):
            # The base first, since one with no reach would hold up every truncation.
            for each in (Path(name).with_suffix(".base"), name):
                (self._folder / "streams" / kind / each).unlink(missing_ok=True)
        elif kind in ("streams", "jobs") and name != ".." and path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        elif kind in ("tables", "jobs"):
            path.unlink(missing_ok=True)
            unfinished(path).unlink(missing_ok=True)
        self._dropped.remove(dropped)

    def _paths(self, contents: Contents) -> set[Path]:
        streams, tables = map(self.stream_path, contents.streams.values()), contents.tables.values()
        # A table that is gone must not hold up its streams' truncations.
        reaches = [
            reach_path(self.stream_path(each), table.identity)
            for table in tables
            for each in contents.streams_of(table.spec)
        ]
        return {*streams, *reaches, *map(self.checkpoint_path, tables), *map(self.state_path, contents.jobs.values())}

    def _adopt(self, new: Contents) -> None:
        self.streams, self.tables, self.jobs = new.streams, new.tables, new.jobs
        self.folder, self.alerting, self.secrets = new.folder, new.alerting, new.secrets

    def _load(self) -> None:
        def entry(kind: type, stored: dict[str, Any]) -> Entry[Any]:
            own = {key: stored.pop(key, default) for key, default in _ENTRY_KEYS.items()}
            return Entry(identity=stored.pop("identity"), spec=kind(**stored), **own)

        try:
            stored = json.loads(self._path.read_text("utf-8"))
            if (version := stored["format"]) == FORMAT_VERSION:
                self.streams = {each["name"]: entry(StreamSpec, each) for each in stored["streams"]}
                self.tables = {
                    each["name"]: entry(DerivedSpec if "query" in each else TableSpec, each)
                    for each in stored["tables"]
                }
                self.jobs = {job.actor: job for job in (Job(**each) for each in stored.get("jobs", ()))}
                self._dropped = list(stored["dropped"])
        except (ValueError, TypeError, KeyError, Error) as error:
            raise DamageError(f"{self._path} is damaged ({error}); restore it from a copy") from None
        if version != FORMAT_VERSION:
            raise DamageError(f"{self._path} has format version {version}, which needs a newer tickplant")

    @staticmethod
    def _listed(contents: Contents) -> dict[str, list[dict[str, Any]]]:
        def stored(entry: Entry[Any]) -> dict[str, Any]:
            return {key: getattr(entry, key) for key in ("identity", *_ENTRY_KEYS)} | asdict(entry.spec)

        return {
            "streams": list(map(stored, contents.streams.values())),
            "tables": list(map(stored, contents.tables.values())),
            "jobs": [asdict(job) | ({"settings": None} if job.origin else {}) for job in contents.jobs.values()],
        }

    def _save(self, contents: Contents, dropped: list[str]) -> None:
        stored = {"format": FORMAT_VERSION, **self._listed(contents), "dropped": dropped}
        try:
            write_whole(self._path, json.dumps(stored, indent=1).encode())
        except OSError as error:
            raise self._cannot_write(error) from None
        self._adopt(contents)
        self._dropped = dropped

    def _cannot_write(self, error: OSError) -> Error:
        return (DiskFullError if error.errno in NO_ROOM else Error)(f"cannot write in {self._folder}: {error.strerror}")
