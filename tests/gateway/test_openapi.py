"""The description is whole and true, and nothing that schemathesis makes up from it causes a server error."""

import subprocess
import sys

import schemathesis

from tests.gateway.clients import BASE
from tickplant.actors.gateway.routes import ROUTES

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Most of the names and queries that it sends exist, or it would seldom get past a 404.
CONFIG = """
[dictionaries.names]
values = ["Quotes", "Trades"]
[dictionaries.queries]
values = ["SELECT * FROM Quotes", "SELECT max(bid) FROM Quotes WHERE symbol = $s", "SELECT * FROM Trades LIMIT 1"]
[parameters]
"path.name" = { dictionary = "names", probability = 0.8 }
"query.query" = { dictionary = "queries", probability = 0.5 }
"""


def test_it_is_valid_and_has_every_route(http):
    description = http.get("/openapi.json").json()
    schemathesis.openapi.from_dict(description).validate()
    described = {(BASE + path, each.upper()) for path, methods in description["paths"].items() for each in methods}
    served = {(route.path, each) for route in ROUTES for each in getattr(route, "methods", ()) if each != "HEAD"}
    assert described == {each for each in served if each[0].startswith(BASE)}


def test_schemathesis_finds_no_fault(plant, tmp_path):
    plant.create_table("Quotes", "symbol string, bid double, raw blob", key="symbol")
    plant.create_table("Trades", "at timestamp, price decimal(4)")
    plant.publish("Quotes", [("A", 1.5, b"")])
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{plant.http_url}{BASE}/openapi.json", "-c", CHECKS]
    # A live query that is accepted never ends.
    options = (
        "--exclude-path-regex live$ --phases coverage,fuzzing --max-examples 15 --seed 1 --generation-database none"
    )
    done = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
