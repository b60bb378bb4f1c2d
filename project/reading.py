"""Finds a project's files, and reads them all."""

from pathlib import Path

from tickplant.project.alerts.reading import RULE_FOLDERS, read_rule_files
from tickplant.project.conf import read_conf
from tickplant.project.liveview.lvconf import read_lvconfs
from tickplant.project.liveview.server import read_server_files
from tickplant.project.model import Project
from tickplant.project.problems import Place
from tickplant.tuples.errors import DefinitionError

CONF_NAME = "tickplant.conf"
MAX_DEFINITIONS = 2000

_LVCONF_FOLDERS = ("src/main/liveview", "")
_SERVER_FOLDERS = ("src/main/configurations", "")


def read_project(given: Path) -> Project:
    """Raises an error only if there is no project there. Faults in its files are among its problems."""
    folder = given.parent if given.name == CONF_NAME and given.is_file() else given
    if not folder.is_dir():
        raise DefinitionError(f"{folder} is not a folder; name a project's folder, or make one with `tickplant init`")
    # LiveView's own command takes the folder of lvconf files.
    if folder.absolute().parts[-3:] == ("src", "main", "liveview"):
        folder = folder.absolute().parents[2]
    project, lvconfs = Project(folder), _files(folder, _LVCONF_FOLDERS, ".lvconf")
    if not lvconfs and not (folder / CONF_NAME).exists():
        raise DefinitionError(f"{folder} has neither {CONF_NAME} nor lvconf files; `tickplant init` writes a project")
    _check_size(len(lvconfs), folder)
    read_lvconfs(lvconfs, project)
    for path in sorted(folder.glob("src/main/liveview/*/**/*.lvconf")):
        project.problems.warn(Place(path), "files in subfolders are not read, as in LiveView; move it up")
    for path in sorted(folder.glob(f"src/main/*/{CONF_NAME}")):
        project.problems.warn(Place(path), f"this file is not read here; move it to {folder}")
    # Only a flat project has server files at its top. In another, those are there to be included.
    server_files = _files(
        folder, _SERVER_FOLDERS[: None if any(each.parent == folder for each in lvconfs) else 1], ".conf"
    )
    read_server_files([each for each in server_files if each.name != CONF_NAME], project)
    if (folder / CONF_NAME).exists():
        read_conf(folder / CONF_NAME, project)
    read_rule_files(_files(folder, RULE_FOLDERS, ".xml"), project)
    _check_size(len(project.definitions), folder)
    return project


def _files(folder: Path, inside: tuple[str, ...], suffix: str) -> list[Path]:
    """Editors and macOS leave hidden files beside the real ones."""
    paths = [path for each in inside for path in sorted((folder / each).glob("*"))]
    return [path for path in paths if path.suffix.lower() == suffix and not path.name.startswith(".")]


def _check_size(count: int, folder: Path) -> None:
    if count > MAX_DEFINITIONS:
        raise DefinitionError(f"{folder} has {count:,} definitions, and a project has at most {MAX_DEFINITIONS:,}")
