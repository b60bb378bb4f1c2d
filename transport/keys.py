"""CURVE keys as files, in ZeroMQ's certificate format: NAME.key is public, and NAME.key_secret holds both halves."""

import os
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

import zmq

from tickplant.tuples.errors import DefinitionError

PLANT = "plant"
PUBLIC, SECRET = ".key", ".key_secret"
KEY_NAME = re.compile(r"\w[\w.@-]{0,99}")

_KEY = re.compile(r"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}")
_LINE = re.compile(r"""^[ \t]*(public-key|secret-key|plant-key)[ \t]*=[ \t]*["']?([^\s"']*)""", re.MULTILINE)
_LONGEST_FILE = 1 << 16


@dataclass(frozen=True)
class KeyPair:
    """All in Z85."""

    public: str
    secret: str = field(repr=False)
    # The public key of the plant that it opens.
    plant: str


def make_key(folder: Path, name: str) -> Path:
    """Returns its secret file. The plant's key must come first, since every other names it."""
    if not KEY_NAME.fullmatch(name):
        raise DefinitionError(f"a key's name has letters, digits and _ . @ -, and at most 100; got {name[:200]!r}")
    public_path, secret_path = folder / (name + PUBLIC), folder / (name + SECRET)
    if existing := next((each for each in (public_path, secret_path) if os.path.lexists(each)), None):
        raise DefinitionError(f"{existing} exists, and a key is never replaced; delete it, or choose another name")
    if name != PLANT and not (folder / (PLANT + PUBLIC)).exists():
        raise DefinitionError(f"{folder} has no {PLANT}{PUBLIC}; make the plant's key first, with `tickplant keys new`")
    public, secret = (each.decode() for each in zmq.curve_keypair())
    plant = public if name == PLANT else read_public(folder / (PLANT + PUBLIC))
    body = f'metadata\n    name = "{name}"\n    plant-key = "{plant}"\ncurve\n    public-key = "{public}"\n'
    folder.mkdir(0o700, parents=True, exist_ok=True)
    _write(secret_path, 0o600, f'#   ZeroMQ CURVE **Secret** Certificate\n\n{body}    secret-key = "{secret}"\n')
    _write(public_path, 0o644, f"#   ZeroMQ CURVE Public Certificate\n\n{body}")
    return secret_path


def read_public(path: Path) -> str:
    return _key_in(path, _entries(path), "public-key")


def read_pair(path: Path) -> KeyPair:
    """One that another program made does not name its plant, whose public file must then lie beside it."""
    entries = _entries(path)
    if "secret-key" not in entries and "public-key" in entries:
        raise DefinitionError(f"{path} holds only a public key; give the file that ends in {SECRET}")
    secret = _key_in(path, entries, "secret-key")
    if path.stat().st_mode & stat.S_IRWXO:
        raise DefinitionError(f"{path} is open to every account on this host; run `chmod 600` on it")
    if "plant-key" in entries:
        plant = _key_in(path, entries, "plant-key")
    elif (beside := path.with_name(PLANT + PUBLIC)).exists():
        plant = read_public(beside)
    else:
        raise DefinitionError(f"{path} does not name its plant; put a copy of the plant's {PLANT}{PUBLIC} beside it")
    return KeyPair(zmq.curve_public(secret.encode()).decode(), secret, plant)


def read_plant_pair(folder: Path) -> KeyPair:
    if not os.path.lexists(path := folder / (PLANT + SECRET)):
        raise DefinitionError(f"there is no {path}; copy it from another node, or make it with `tickplant keys new`")
    if (pair := read_pair(path)).plant != pair.public:
        raise DefinitionError(f"{path} is a client's key, or does not match {PLANT}{PUBLIC}; put the plant's own there")
    return pair


def listed_keys(folder: Path) -> tuple[dict[str, str], list[str]]:
    """By name, the public keys in the folder. Then what is wrong with each file that had to be left out."""
    keys, faults = {}, []
    try:
        paths = sorted(each for each in folder.iterdir() if each.suffix == PUBLIC and not each.name.startswith("."))
    except OSError as error:
        raise DefinitionError(f"cannot read the keys in {folder}: {error.strerror}") from None
    for path in paths:
        try:
            keys[path.stem] = read_public(path)
        except DefinitionError as error:
            faults.append(str(error))
    return keys, faults


def _write(path: Path, mode: int, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _entries(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return dict(_LINE.findall(file.read(_LONGEST_FILE)))
    except OSError as error:
        raise DefinitionError(f"cannot read the key file {path}: {error.strerror}") from None


def _key_in(path: Path, entries: dict[str, str], entry: str) -> str:
    """No message quotes the file."""
    if _KEY.fullmatch(key := entries.get(entry, "")):
        try:
            zmq.curve_public(key.encode())  # It refuses Z85 that stands for more than 32 bytes.
        except zmq.ZMQError:
            pass
        else:
            return key
    raise DefinitionError(f"{path} has no sound {entry}; give a file that `tickplant keys new` made")
