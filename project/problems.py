"""What reading a project finds, each with its place."""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from tickplant.project.files import FileError
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.wording import counted

_MOST_IN_AN_ERROR = 200
# A shorter secret would be found in ordinary words.
_SHORTEST_TO_TELL = 5


class Level(StrEnum):
    ERROR = "error"
    # It runs, but not as its files say.
    WARNING = "warning"
    # A setting that has no meaning here, and whose absence changes no result.
    NOTE = "note"


class Place(NamedTuple):
    file: Path
    line: int | None = None

    def __str__(self) -> str:
        return str(self.file) if self.line is None else f"{self.file}:{self.line}"


class Problem(NamedTuple):
    place: Place
    level: Level
    text: str

    def __str__(self) -> str:
        return f"{self.place}: {self.level}: {self.text}".replace("\n", "\n    ")


class Problems:
    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}
        # The project's, which no message may quote.
        self.secrets: set[str] = set()

    def add(self, place: Place, level: Level, text: str) -> None:
        for secret in self.secrets:
            text = text.replace(repr(secret), "'***'")
            if len(secret) >= _SHORTEST_TO_TELL:
                text = text.replace(secret, "***").replace(repr(secret)[1:-1], "***")
        self._found[Problem(place, level, text)] = None

    def error(self, place: Place, text: str) -> None:
        self.add(place, Level.ERROR, text)

    def warn(self, place: Place, text: str) -> None:
        self.add(place, Level.WARNING, text)

    def note(self, place: Place, text: str) -> None:
        self.add(place, Level.NOTE, text)

    def unreadable(self, error: FileError) -> None:
        self.error(Place(error.path, error.line), error.reason)

    def of(self, *levels: Level) -> list[Problem]:
        """By file and line."""
        found = [each for each in self._found if each.level in levels]
        return sorted(found, key=lambda each: (each.place.file, each.place.line or 0))

    def raise_errors(self, outcome: str) -> None:
        if errors := self.of(Level.ERROR):
            listed = "\n".join(map(str, errors[:_MOST_IN_AN_ERROR]))
            raise DefinitionError(f"the project has {counted(len(errors), 'error')}, so {outcome}\n{listed}")
