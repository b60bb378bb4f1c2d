"""A client that changes the catalogue."""

import tickplant
from tests.chaos.clients import Client


class Definer(Client):
    """Creates a table and drops the one before. What the node has confirmed must hold from then on."""

    created = dropped = 0

    def run_once(self):
        self.goes_on(1.5)
        names = [each["name"] for each in self.plant.describe()]
        found = sorted(int(name[4:]) for name in names if name.startswith("Made"))
        self.history.note("definitions", found=found, created=self.created, dropped=self.dropped)
        try:
            for number in found[:-1]:
                self.plant.drop(f"Made{number}")
                self.dropped = number
            number = max(found, default=0) + 1
            self.plant.create_table(f"Made{number}", query="SELECT count() FROM Best")
            self.created = number
        except tickplant.Error as error:
            self.history.note("gave up", client=self.name, error=str(error))
