"""LiveView's own sample projects, unchanged, against DuckDB."""

import json
import random
import re
from time import time_ns

import duckdb
import pyarrow as pa
import pytest

import tickplant
from tests.helpers import cli, shared_file
from tests.projects.projects import problems, rows
from tests.query.rig import assert_same
from tickplant.project.problems import Level

LAST = "arg_max({}, written)".format
EDITS = "count(*), trunc(avg(abs(lineDelta)))::int, arg_max(ts, written)"
PLANES = "FlightId Altitude Latitude Longitude Heading Speed LastReceiveTime StartReceiveTime Region"
SALES = "avg(quantityRemaining), avg(lastSoldPrice), min(lastSoldPrice), max(lastSoldPrice), count(*)"
# By project: the table that rows go into, and each aggregate table's key and values in DuckDB's words.
AGGREGATES = {
    "wikimedia": (
        "Edits",
        {
            "EditsByEditor": ("editor", f"{EDITS}, {LAST('pageName')}"),
            "EditsByPage": ("pageName", f"{EDITS}, {LAST('editor')}"),
        },
    ),
    "plane-tracker": ("Planes", {"PlanesTracked": ("ICAO", ", ".join(map(LAST, PLANES.split())))}),
    "lv-1node": ("ItemsSales", {"ItemsInventory": ("category", f"{SALES}, avg(lastSoldPrice * quantityRemaining)")}),
}
PARAMETERS = dict.fromkeys(["category", "continent", "page", "editor", "ICAO"], "v1")


@pytest.fixture(scope="module", params=AGGREGATES)
def project(request):
    folder = shared_file(f"data/liveview/{request.param}")
    with tickplant.start(folder, log_level="error") as plant:
        yield folder, plant


def random_row(draw, fields, key, now):
    def value(type_, is_key):
        number = draw.randrange(60 if is_key and len(key) == 1 else 5)
        return {"string": f"v{number}", "double": draw.uniform(-9, 9), "timestamp": now - number}.get(type_, number - 2)

    row = {name: value(type_, name in key) for name, type_ in map(str.split, fields)}
    return {name: each if name in key or draw.random() < 0.8 else None for name, each in row.items()}


def test_aggregate_tables_equal_duckdb(project):
    folder, plant = project
    (source, aggregates), draw, now = AGGREGATES[folder.name], random.Random(4), time_ns()
    fields, key = (plant.describe(source)[each] for each in ("fields", "key"))
    stored, written = {}, 0
    for _ in range(6):
        batch = [random_row(draw, fields, key, now) for _ in range(50)]
        plant.publish(source, batch)
        for row in batch:
            # LiveView's rule: a null keeps the stored value.
            given = {name: value for name, value in row.items() if value is not None}
            its_key, written = tuple(row[each] for each in key), written + 1
            stored[its_key] = stored.get(its_key, row) | given | {"written": written}
        plant.delete(source, gone := draw.sample(sorted(stored), 5))
        stored = {each: row for each, row in stored.items() if each not in gone}
        reference = duckdb.connect()
        reference.register("source", pa.Table.from_pylist(list(stored.values())))
        for table, (by, values) in aggregates.items():
            expected = reference.execute(f"SELECT {by}, {values} FROM source GROUP BY 1 ORDER BY 1").fetchall()
            assert_same(rows(plant, f"SELECT * FROM {table} ORDER BY {by}"), expected)
            assert len(expected) > 3


def test_each_saved_query_runs_as_a_snapshot_and_live(project):
    folder, plant = project
    tables = [each["name"] for each in plant.describe() if each["kind"] == "table" and not each.get("system")]
    for each in tables:
        if "query" not in (table := plant.describe(each)):
            draw = random.Random(1)
            plant.publish(each, [random_row(draw, table["fields"], table["key"], time_ns()) for _ in range(40)])
    saved = json.loads((folder / "extracted/queries.json").read_text())
    queries = [sql for sql in saved if re.search(r"(?i)from\s+(\w+)", sql)[1] in tables]
    assert len(queries) == {"wikimedia": 18, "plane-tracker": 9, "lv-1node": 6}[folder.name]
    sizes = []
    for sql in queries:
        with plant.live(sql, PARAMETERS) as live:
            live.catch_up()
            assert live.to_dicts() == plant.query(sql, PARAMETERS).to_dicts(), sql
            sizes.append(len(live.to_dicts()))
    assert sum(map(bool, sizes)) > len(sizes) / 2


def test_a_field_rule_counts_every_edit():
    with tickplant.start(shared_file("data/liveview/wikimedia"), log_level="error") as plant:
        place = {"editor_continent": "NA", "editor_countrycode": "US"}
        plant.publish("EditsForMap", [place | {"editor_statecode": each} for each in ["CA"] * 700 + ["NY", "CA"]])
        plant.restart_actor("table/EditsForMap")
        assert rows(plant, "SELECT editor_statecode, editcount FROM EditsForMap") == [("CA", 701), ("NY", 1)]


def test_what_cannot_run_is_named():
    warnings = "\n".join(problems(shared_file("data/liveview/lv-1node"), level=Level.WARNING))
    assert re.search(
        "geoMapApp.lvconf:3: .*geoMapEventApp, which cannot run here, so nothing feeds geoMapTable", warnings
    )
    assert "actors.geoMapApp" in warnings
    checked = cli("check", shared_file("data/liveview/table-provider"))
    assert checked.returncode == 0 and "LDMEngine (jvmArgs, ldm, systemProperties) is not applied" in checked.stderr
    assert re.search("Java table provider .*TechSupportTableProvider, which cannot run .*LVServerLog", checked.stderr)
