"""Reading a project's files, within limits."""

import io
from pathlib import Path

from tickplant.tuples.errors import DefinitionError

MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 100


class FileError(DefinitionError):
    def __init__(self, reason: str, path: Path, line: int | None = None) -> None:
        super().__init__(f"{path}{'' if line is None else f':{line}'}: {reason}")
        self.reason, self.path, self.line = reason, path, line


def read_bytes(path: Path) -> bytes:
    try:
        # Opening a pipe would wait for ever.
        if path.exists() and not path.is_file():
            raise FileError("this is not a file", path)
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"it cannot be read: {error.strerror}", path) from None
    except ValueError:
        raise FileError("no file can have this name", path) from None
    if len(content) > MAX_FILE_BYTES:
        raise FileError(f"a project's file has at most {MAX_FILE_BYTES >> 20} MiB", path)
    return content


def read_text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise FileError("it is not UTF-8; save it so", path, error.object.count(b"\n", 0, error.start) + 1) from None
