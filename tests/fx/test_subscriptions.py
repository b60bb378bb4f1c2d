from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tickplant import DefinitionError
from tickplant.actors.fx.subscriptions import Subscriptions

REQUESTS = st.tuples(
    st.sampled_from(["subscribe", "unsubscribe"]), st.sampled_from("ab"), st.sampled_from(["EURUSDSP", "GBPUSD1M", "?"])
)


@given(st.lists(st.lists(REQUESTS, max_size=8), max_size=6))
def test_a_replay_restores_just_what_each_connection_had_accepted(connections):
    history, cursor, active = [], None, {}
    for requests in [*connections, []]:
        subscriptions, used = Subscriptions([], {}, cursor), set(active)
        for command, id_, symbol in requests:
            row = {"Command": command, "subscriptionID": id_, "symbol": symbol}
            history.append(row | {"_committed": 1, "_row": len(history)})
        new = subscriptions.replay(history)
        assert len(new) == len(requests)
        assert {id_: each.text for id_, each in subscriptions.active.items()} == active
        for row, (command, id_, symbol) in zip(new, requests, strict=True):
            with suppress(DefinitionError):
                subscriptions.take(row)
            if command == "unsubscribe":
                active.pop(id_, None)
            elif id_ not in used and symbol != "?":
                active[id_] = symbol
                used.add(id_)
        cursor = subscriptions.cursor()
