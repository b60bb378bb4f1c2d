from tests.helpers import wait_for_state

FIELDS = "time timestamp, symbol string, n int"


def trades(plant, name="Trades", count=3, **settings):
    plant.create_stream(name, FIELDS, time="time", symbol="symbol", **settings)
    write(plant, range(count), name)


def write(plant, numbers, name="Trades"):
    plant.publish(name, [{"time": n, "symbol": "A", "n": n} for n in numbers])


def pull(here, there, **settings):
    return here.replicate(**{"source_url": there.url, "source_stream": "Trades", "target_stream": "Copy"} | settings)


def rows(plant, name="Copy"):
    return plant.read(name).to_dicts()


def numbers(plant, name="Copy"):
    return [row["n"] for row in rows(plant, name)]


def copied(here, name, target="Copy"):
    found = here.verify(name)
    assert found.equal, (found.difference, here.replications())
    return numbers(here, target)


def failure(plant, name):
    return wait_for_state(plant, name, "failed")["error"]
