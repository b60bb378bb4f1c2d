import json
import os
import subprocess

import pytest

from tests.helpers import COMMAND, cli, kill_and_await_successor


@pytest.fixture
def trades(plant):
    plant.create_stream("Trades", "time timestamp, symbol string, price decimal(4)", time="time", symbol="symbol")
    plant.publish("Trades", [(f"2025-01-02T09:30:0{n}.000000001Z", "AB"[n % 2], f"10.{n}") for n in range(4)])
    return plant


def test_it_prints_every_digit_from_a_row(trades):
    assert cli("tail", "Trades", "--from", 2, "--format", "csv", url=trades.url).stdout.splitlines() == [
        "time,symbol,price",
        "2025-01-02T09:30:02.000000001Z,A,10.2000",
        "2025-01-02T09:30:03.000000001Z,B,10.3000",
    ]


def test_it_filters_and_numbers_rows(trades):
    options = "--symbol", "B", "--from-time", "2025-01-02T09:30:02Z", "--details", "--format", "jsonl"
    assert json.loads(cli("tail", "Trades", *options, url=trades.url).stdout)["_row"] == 3


def test_with_no_rows_it_prints_the_header(trades):
    assert cli("tail", "Trades", "--from", "now", url=trades.url).stdout.split() == ["time", "symbol", "price"]


def test_it_marks_deletes(plant):
    plant.create_table("Quotes", "symbol string, bid double", key="symbol")
    plant.publish("Quotes", [("A", 1.5)])
    plant.delete("Quotes", [("A",)])
    assert cli("tail", "Quotes", "--format", "csv", url=plant.url).stdout == "symbol,bid,_deleted\nA,1.5,\nA,,true\n"


def test_it_follows_through_a_restart_and_stops_quietly(trades):
    command = [*COMMAND, "tail", "Trades", "--from", "3", "--follow", "--format", "jsonl"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TICKPLANT_URL": trades.url}, **pipes) as tail:
        try:
            assert json.loads(tail.stdout.readline())["symbol"] == "B"
            kill_and_await_successor(trades, "stream/Trades")
            trades.publish("Trades", [{"symbol": "C"}])
            assert json.loads(tail.stdout.readline())["symbol"] == "C"
        finally:
            tail.terminate()
        assert "Traceback" not in tail.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["Trade"], "did you mean 'Trades'"),
        (["Trades", "--from=9"], "has had 4 rows"),
        (["Trades", "--from=--1"], "not a position"),
    ],
)
def test_a_mistake_is_one_message(trades, arguments, reason):
    run = cli("tail", *arguments, url=trades.url)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1)
    assert reason in run.stderr
