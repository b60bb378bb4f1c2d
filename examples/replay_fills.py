"""A customer goes away while fills arrive, and picks up exactly where it left off."""

import tickplant


def take_fills(plant, position):
    """Prints what came after the position, and returns the next one to store."""
    with plant.replay_session("alice") as session:
        session.resume("Fills", position)
        for event in session:
            if event.kind == "message":
                print(event.sequence, event.row["symbol"], event.row["price"])
            elif event.kind == "replay_done":  # A real customer would stay for the live ones.
                return event.position
    return position


if __name__ == "__main__":
    with tickplant.start() as plant:
        plant.create_stream("Executions", ["account string", "symbol string", "price decimal(4)"])
        plant.create_feed("Fills", stream="Executions", user="account")

        plant.publish("Executions", [("alice", "EURUSD", "1.0851"), ("bob", "USDJPY", "151.20")])
        position = take_fills(plant, None)

        print("alice is away")
        plant.publish("Executions", [("alice", "GBPUSD", "1.2710"), ("alice", "EURUSD", "1.0853")])
        take_fills(plant, position)
