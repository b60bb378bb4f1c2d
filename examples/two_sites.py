"""Copies a stream from one site to another, follows a change of its schema, and fails over to the copy."""

import tickplant

with tickplant.start() as standby:
    with tickplant.start() as primary:
        primary.create_stream("Trades", "symbol string, price decimal(2)", symbol="symbol")
        name = standby.replicate(source_url=primary.url, source_stream="Trades")

        primary.publish("Trades", [("AAPL", "189.25")])
        primary.alter_stream("Trades", add=["venue string"])
        primary.publish("Trades", [("AAPL", "189.30", "XNAS")])
        print("equal:", standby.verify(name).equal)

    standby.promote("Trades")
    standby.drop(name)
    standby.publish("Trades", [("AAPL", "189.35", "ARCX")])
    for row in standby.read("Trades").to_dicts():
        print(row["price"], row["venue"])
