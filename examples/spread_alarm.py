"""An actor that watches a query, publishes what it finds, and comes back after a crash."""

import tickplant


class SpreadAlarm(tickplant.Actor):
    def __init__(self, widest):
        super().__init__()
        self.widest = widest

    def on_start(self):
        self.watch("SELECT symbol FROM Quotes WHERE ask - bid > $widest", self._raise, {"widest": self.widest})

    def on_receive(self, message):
        raise ValueError(f"I do not understand {message!r}")

    def _raise(self, change):
        if len(change.added):
            self.plant.publish("Alarms", change.added.to_dicts())


if __name__ == "__main__":
    with tickplant.start() as plant:
        plant.create_table("Quotes", "symbol string, bid double, ask double", key="symbol")
        plant.create_stream("Alarms", "symbol string")
        alarm = plant.spawn(SpreadAlarm, "alarm", args=[0.5])

        alarm.tell("nonsense")  # It crashes, and its supervisor starts it again.
        print("limit:", alarm.proxy().widest.get())  # The same reference reaches the new process.
        print("restarts:", plant.status()[-1]["restarts"])

        plant.publish("Quotes", [("AAPL", 190.0, 190.1), ("THIN", 10.0, 11.0)])
        with plant.follow("Alarms") as alarms:
            print("alarms:", alarms.next().to_dicts())
