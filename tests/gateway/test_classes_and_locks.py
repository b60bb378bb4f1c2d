"""Streams of several classes, locked streams and replicas, over HTTP."""

from tests.gateway.clients import error_of, watching
from tests.helpers import wait_for


def test_classes_are_written_watched_truncated_and_deleted(plant, http):
    classes = {"Trade": "s string, price double", "Note": "s string, id long, body blob"}
    plant.create_table("Feed", classes=classes, key="s, _class")
    trade = {"_class": "Trade", "s": "A", "price": 1.5, "id": None, "body": None}
    note = {"_class": "Note", "s": "A", "price": None, "id": 7, "body": "AAE="}
    assert http.post("/tables/Feed/tuples", json=[trade, note]).json() == {"rows_stored": 2}
    for wrong in ({"_class": "Nope"}, {"_class": "Trade", "id": 1}, {"_class": ["Trade"]}, {"_class": 1}):
        assert error_of(http.post("/tables/Feed/tuples", json=[note, {"s": "B"} | wrong]), 400)["row"] == 1
    assert http.get("/tables/Feed/tuples", params={"query": "SELECT * FROM Feed ORDER BY _class"}).json()["data"] == [
        note,
        trade,
    ]
    with watching(http, "SELECT _class FROM Feed") as watcher:
        watcher.until([{"_class": "Trade"}, {"_class": "Note"}])
        assert http.request("DELETE", "/tables/Feed/tuples", json=[{"s": "A", "_class": "Note"}]).is_success
        watcher.until([{"_class": "Trade"}])
        assert http.delete("/tables/Feed/tuples", params={"query": "SELECT * FROM Feed"}).json() == {"rows_deleted": 1}
        watcher.until([])
        plant.truncate("Feed", plant.read("Feed", details=True).to_dicts()[2]["_committed"])
        watcher.until([{"_class": "Trade"}, {"_class": "Note"}])


def test_a_locked_stream_and_a_replica_refuse_writes_as_locked(plant, http):
    plant.create_table("Q", "n long", key="n")
    plant.publish("Q", [(1,)])
    plant.replicate(source_stream="Q", target_stream="Copy")
    wait_for(lambda: http.get("/tables/Copy").is_success and len(plant.read("Copy")))
    with plant.lock("Q"):
        for name, cause in [("Q", "write lock"), ("Copy", "replica")]:
            for method in ("POST", "DELETE"):
                error = error_of(http.request(method, f"/tables/{name}/tuples", json=[{"n": 1}]), 423)
                assert (error["kind"], error["rows_stored"]) == ("locked", 0) and cause in error["message"]
    assert http.post("/tables/Q/tuples", json=[{"n": 2}]).is_success
