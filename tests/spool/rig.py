"""A config folder and a spool folder, with a publisher that runs in the test's own process."""

import hashlib
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

from tickplant.actors.spool.publisher import Publisher
from tickplant.project.spool.settings import spool_spec

FIELDS = ["relation string", "column string", "date timestamp", "value double"]
KEY = ["relation", "column", "date"]
TODAY = date(2024, 3, 28)


def fact(relation, column="Close", days_ago=0, value=1.5):
    return (relation, column, (TODAY - timedelta(days_ago)).isoformat(), value)


def line(relation, column="Close", days_ago=0, value=1.5):
    return f"{relation},{column},{TODAY - timedelta(days_ago):%m/%d/%Y},{value}"


class Rig:
    def __init__(self, plant, folder, source="Facts"):
        self.plant, self.config, self.spool = plant, folder / "config", folder / "spool"
        self.config.mkdir()
        self.settings = {"config": self.config, "spool": self.spool, "source": source, "today": TODAY, "settle": 0}

    def write(self, relative, text):
        (path := self.config / relative).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def subscribe(self, name="spock", lines="/., [[all]]", low=7, high=30):
        self.write(f"{name}/groups/G", lines)
        self.write(f"{name}/{name}.cfg", f"G, {low}, {high}\n")

    def spec(self, **settings):
        return spool_spec(self.settings | settings, Path())

    def publisher(self, **settings):
        return closing(Publisher(self.plant, self.spec(**settings)))

    def run(self, **settings):
        """Returns the last turn, with the warnings of all."""
        with self.publisher(**settings) as publisher:
            warnings = []
            while (turn := publisher.take_turn()).has_more:
                warnings += turn.warnings
        turn.warnings += warnings
        return turn

    def arguments(self):
        return ["spool", *(f"--{name}={value}" for name, value in self.settings.items())]

    def files(self, name="spock", band="full"):
        return sorted((self.spool / name / band).glob("*.csv"))

    def take(self, name="spock", band="full"):
        """As a subscriber does: checks each file against its checksum, and takes both away."""
        lines = []
        for path in self.files(name, band):
            content, checksum = path.read_bytes(), path.with_suffix(".csv.sha256")
            assert checksum.read_text() == f"{hashlib.sha256(content).hexdigest()}  {path.name}\n"
            assert content.endswith(b"\n")
            lines += content.decode().splitlines()
            path.unlink()
            checksum.unlink()
        return lines
