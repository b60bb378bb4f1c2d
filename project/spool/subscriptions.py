"""A config folder: who subscribes, and to what."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tickplant.project.files import FileError
from tickplant.project.spool.lines import Wish, read_cfg, read_group
from tickplant.tuples.errors import NotFoundError, suggest

MAX_SUBSCRIBERS = 500
MAX_PATTERNS = 10_000
_GROUPS = "groups"


@dataclass
class Group:
    path: Path
    # The widest that any cfg line gives it.
    low: int
    high: int
    # By line number.
    wishes: dict[int, Wish]


@dataclass(eq=False)
class Subscription:
    groups: dict[str, Group] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def subscribers_in(config: Path) -> list[str]:
    try:
        names = [each.name for each in _listing(config) if each.is_dir()]
    except OSError as error:
        raise FileError(f"the config folder cannot be read: {error.strerror}", config) from None
    if _GROUPS in names and _cfg_files(config):
        raise FileError("this is one subscriber's folder; give the folder above it as the config", config)
    if len(names) > MAX_SUBSCRIBERS:
        raise FileError(f"a spool has at most {MAX_SUBSCRIBERS} subscribers; share them among several", config)
    return names


def check_subscriber(config: Path, name: str) -> str:
    if name not in (names := subscribers_in(config)):
        raise NotFoundError(f"there is no subscriber {name!r} in {config}{suggest(name, names)}")
    return name


def read_subscription(folder: Path) -> Subscription:
    """Raises FileError for the first fault."""
    try:
        cfgs, groups = _cfg_files(folder), {each.name: each for each in _group_files(folder)}
    except OSError as error:
        raise FileError(f"it cannot be read: {error.strerror}", Path(error.filename or folder)) from None
    if not cfgs:
        raise FileError("there is no .cfg file; add one with lines such as 'GROUP, 7, 30'", folder)
    found, patterns = Subscription(), 0
    for cfg in cfgs:
        for number, (name, low, high) in read_cfg(cfg):
            if name not in groups:
                hint = suggest(name, groups) or "; create it"
                raise FileError(f"there is no group {name[:80]!r} in {folder / _GROUPS}{hint}", cfg, number)
            if low > high:
                found.warnings.append(f"{cfg}:{number}: the low band is wider than the high; the low one comes first")
            if group := found.groups.get(name):
                group.low, group.high = max(group.low, low), max(group.high, high)
                continue
            found.groups[name] = group = Group(groups[name], low, high, {})
            for line, wish in read_group(groups[name]):
                group.wishes[line] = wish
                if wish.relation.startswith("/"):
                    if (patterns := patterns + 1) > MAX_PATTERNS:
                        raise FileError(f"a subscriber has at most {MAX_PATTERNS:,} patterns", group.path, line)
                    if ", " in wish.relation:
                        doubt = f"the pattern is all of {wish.relation[:80]!r}, since a line has one column"
                        found.warnings.append(f"{group.path}:{line}: {doubt}")
    return found


def stamps_of(folder: Path) -> list[tuple[int, int, int, str]]:
    """When each of a subscriber's files and folders last changed, and more that tells one version from the next."""
    try:
        paths = [folder, *_cfg_files(folder), *_group_files(folder)]
    except OSError:
        paths = [folder]
    stamps = []
    for path in [*paths, folder / _GROUPS]:
        try:
            status = path.stat()
        except OSError:
            continue
        stamps.append((status.st_ctime_ns, status.st_size, status.st_ino, path.name))
    return stamps


def _cfg_files(folder: Path) -> list[Path]:
    return [each for each in _listing(folder) if each.suffix.lower() == ".cfg"]


def _group_files(folder: Path) -> list[Path]:
    return _listing(folder / _GROUPS) if (folder / _GROUPS).is_dir() else []


def _listing(folder: Path) -> list[Path]:
    """Without what editors and file managers leave beside a user's files."""
    return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith((".", "~$"))]
