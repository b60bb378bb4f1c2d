"""The streams, tables and jobs that a data folder holds, and where their files are."""

import json
import shutil
from pathlib import Path
from typing import Any

from tickplant.actors.stream.trimmer import base_path
from tickplant.node.contents import Contents, Entry, Job, contents_of, listed
from tickplant.node.manifests import Membership
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.storage.files import NO_ROOM, make_folder, sync_folder, unfinished, write_whole
from tickplant.storage.log import Log
from tickplant.storage.reaches import reach_path
from tickplant.tuples.errors import MALFORMED, DamageError, DiskFullError, Error

FORMAT_VERSION = 1


class Catalogue(Contents):
    """A change is on disk before it is in memory. It deletes only files that it has recorded as dropped."""

    def __init__(self, folder: Path, only_read: bool = False) -> None:
        super().__init__()
        self._folder = folder
        self._path = folder / "catalogue.json"
        self.cache_path = folder / "tables" / "compiled.cache"
        self._dropped: list[str] = []
        self.membership: Membership | None = None
        if only_read and not self._path.exists():
            raise DamageError(f"{self._path} is missing; restore it from a copy")
        if self._path.exists():
            self._load()
            if only_read:
                return
            sync_folder(folder)  # A node that was killed may have renamed it and no more.
        elif any(folder.glob("streams/*/*.log")):
            raise DamageError(f"{self._path} is missing, though {folder} holds streams; restore it from a copy")
        else:
            self._save(self, [], None)
        make_folder(folder / "tables")
        for path in list(self._dropped):
            self.delete_files(path)

    def stream_path(self, entry: Entry[StreamSpec]) -> Path:
        return self._folder / "streams" / entry.file_name

    def checkpoint_path(self, entry: Entry[TableSpec | DerivedSpec]) -> Path:
        return self._folder / "tables" / f"{entry.file_name}{f'.{entry.revision}' * bool(entry.revision)}.checkpoint"

    def state_path(self, job: Job) -> Path:
        return self._folder / "jobs" / f"{job.kind}-{job.name[:40]}-{job.identity}.state"

    def tables_elsewhere(self) -> list[dict[str, Any]]:
        """As their nodes list them. One that does not fit this node's project is here, and not among `tables`."""
        manifests = self.membership.manifests.values() if self.membership else ()
        return [table | {"reads": each.reads[table["name"]]} for each in manifests for table in each.tables]

    def table_identities(self) -> set[str]:
        return {each.identity for each in self.tables.values()} | {each["identity"] for each in self.tables_elsewhere()}

    def has_base(self, stream: Entry[StreamSpec], table: Entry[Any]) -> bool:
        if stream.node is None:
            return base_path(self.stream_path(stream), table.identity).exists()
        manifest = self.membership.manifests.get(stream.node) if self.membership else None
        return manifest is not None and table.identity in manifest.bases

    def become(self, new: Contents, membership: Membership | None = None) -> list[str]:
        """All at once or not at all. Returns what to give to `delete_files` once its actors have stopped."""
        membership = membership or self.membership
        if listed(new) == listed(self) and membership == self.membership:
            # A node must start on a full disk.
            self._adopt(new)
            return []
        had = self._paths(self)
        made = [entry for entry in new.own().streams.values() if self.stream_path(entry) not in had]
        # The logs come first, so that a stream whose log is missing has lost it, and is not merely new.
        try:
            for entry in made:
                Log.create(self.stream_path(entry), entry.identity, entry.spec.schema())
        except OSError as error:
            for entry in made:
                shutil.rmtree(self.stream_path(entry), ignore_errors=True)
            raise self._cannot_write(error) from None
        dropped = sorted(str(path.relative_to(self._folder)) for path in had - self._paths(new))
        self._save(new, self._dropped + dropped, membership)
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
        own = contents.own()
        streams, tables = map(self.stream_path, own.streams.values()), own.tables.values()
        # A table that is gone must not hold up its streams' truncations.
        reaches = [
            reach_path(self.stream_path(each), table.identity)
            for table in contents.tables.values()
            for each in contents.streams_of(table.spec)
            if each.node is None
        ]
        return {*streams, *reaches, *map(self.checkpoint_path, tables), *map(self.state_path, own.jobs.values())}

    def _adopt(self, new: Contents) -> None:
        self.streams, self.tables, self.jobs = new.streams, new.tables, new.jobs
        self.folder, self.alerting, self.secrets = new.folder, new.alerting, new.secrets
        self.placed, self.system_node = new.placed, new.system_node

    def _load(self) -> None:
        try:
            stored = json.loads(self._path.read_text("utf-8"))
            if (version := stored["format"]) == FORMAT_VERSION:
                self._adopt(contents_of(stored))
                self.membership = Membership.from_stored(stored["plant"]) if "plant" in stored else None
                self._dropped = list(stored["dropped"])
        except (*MALFORMED, Error) as error:
            raise DamageError(f"{self._path} is damaged ({error}); restore it from a copy") from None
        if version != FORMAT_VERSION:
            raise DamageError(f"{self._path} has format version {version}, which needs a newer tickplant")

    def _save(self, contents: Contents, dropped: list[str], membership: Membership | None) -> None:
        stored = {"format": FORMAT_VERSION, **listed(contents), "dropped": dropped}
        stored |= {} if membership is None else {"plant": membership.to_stored()}
        try:
            write_whole(self._path, json.dumps(stored, indent=1).encode())
        except OSError as error:
            raise self._cannot_write(error) from None
        self._adopt(contents)
        self._dropped, self.membership = dropped, membership

    def _cannot_write(self, error: OSError) -> Error:
        return (DiskFullError if error.errno in NO_ROOM else Error)(f"cannot write in {self._folder}: {error.strerror}")
