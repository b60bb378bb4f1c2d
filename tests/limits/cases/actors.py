from tests.limits.shared import connect
from tests.limits.table import FAR, case
from tickplant.transport.values import pack_value, unpack_value


def send(message):
    assert unpack_value(pack_value(message)) == message


@case("A message to or from an actor", far=4, slack=8, costly=FAR)
def message_size(size):
    send(bytes(size))


@case("Items of one container in it", far=10, costly=FAR)
def items(count):
    send([0] * count)


@case("Nesting of tuples and sets in it")
def depth(count):
    message = 0
    for _ in range(count):
        message = (message,)
    send(message)


@case("Nesting of supervisors", far=None)
def supervisors(count):
    with connect() as plant:
        above = None
        for at in range(count):
            above = plant.supervise(f"of-{count}-{at}", supervisor=above)
