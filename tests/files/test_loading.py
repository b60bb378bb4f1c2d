"""Files into a node and out again."""

from datetime import datetime
from decimal import Decimal

import pyarrow.parquet
import pytest

import tickplant
from tests.helpers import cli
from tickplant.client import loading
from tickplant.tuples.files.settings import Settings

FIELDS = (
    "s string, t timestamp, d decimal(4), w decimal(38, 2), n long, f double, b bool, x blob, "
    "l list(tuple(p decimal(2), t timestamp))"
)
TEXTS = ["=1+1", "'=1", "-x", "", None, " padded ", 'a,"b"\r\nc', "N/A", "é"]
ROWS = [
    (
        text,
        10**18 + at,
        Decimal("-12345678901234.5678"),
        Decimal("1" * 36),
        -(2**63),
        0.1 + 0.2,
        True,
        b"\xfb",
        [("1.25", 1)],
    )
    for at, text in enumerate(TEXTS)
] + [("x", *[None] * 8)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ticks.csv"


def test_a_file_is_loaded_once_unless_asked(plant, path):
    path.write_text("v\n1\n2\n")
    assert [plant.load(path, "T"), plant.load(path.rename(path.with_name("other")), "T")] == [2, 0]
    with pytest.raises(tickplant.DefinitionError, match="other settings"):
        plant.load(path.with_name("other"), "T", tz="Asia/Tokyo")
    assert plant.load(path.with_name("other"), "T", again=True) == 2
    assert [row["v"] for row in plant.read("T")] == [1, 2, 1, 2]


@pytest.mark.parametrize("step", [1, -1])
def test_an_interrupted_load_goes_on_where_it_stopped(plant, path, step):
    seconds = range(1_700_000_000, 1_700_200_000)
    path.write_text("t,a,b\n" + "".join(f"{each},1,2\n" for each in seconds[::step]))

    def interrupt(step, share):
        if step == "Storing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loading.load(plant, path, "T", Settings.of((), (), "t", *[None] * 5), False, interrupt)
    assert 0 < plant.load(path, "T", time="t") < len(seconds)
    assert plant.read("T").to_arrow()["t"].cast("int64").to_pylist() == [each * 10**9 for each in seconds]


def test_a_bad_last_row_leaves_nothing_stored(plant, path):
    plant.create_stream("S", "v long")
    path.write_text("v\n" + "1\n" * 70_000 + "x\n")
    with pytest.raises(tickplant.RowError, match="line 70002"):
        plant.load(path, "S")
    assert len(plant.read("S")) == 0


def test_an_existing_table_governs_names_and_types(plant, path):
    plant.create_table("T", "id string, price decimal(2), note string", key="id")
    path.write_text("PRICE,Id,extra\n0.10,7203,1\n")
    with pytest.raises(tickplant.DefinitionError, match="no column 'extra'"):
        plant.load(path, "T")
    plant.load(path, "T", columns="PRICE,Id,")
    path.write_text('{"id": "7203", "note": "n"}\n{"id": "x", "price": 1}\n')
    plant.load(path, "T")
    assert plant.query("SELECT * FROM T ORDER BY id").to_dicts() == [
        {"id": "7203", "price": Decimal("0.10"), "note": "n"},
        {"id": "x", "price": 1, "note": None},
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_what_is_written_loads_back_equal(plant, tmp_path, suffix):
    plant.create_table("T", FIELDS)
    plant.publish("T", ROWS)
    out = tmp_path / f"out.{suffix}"
    if suffix == "jsonl":
        out.write_text(cli("query", "SELECT * FROM T", "--format", "jsonl", url=plant.url).stdout)
    else:
        cli("query", "SELECT * FROM T", "--output", out, url=plant.url, check=True)
    if suffix != "parquet":
        plant.create_table("Copy", FIELDS)
    plant.load(out, "Copy")
    assert plant.read("Copy").to_dicts() == plant.read("T").to_dicts()


def test_parquet_takes_the_settings_for_times(plant, path):
    pyarrow.parquet.write_table(pyarrow.table({"e": [1706702400123], "local": [datetime(1970, 1, 1, 9)]}), path)
    plant.load(path, "T", time="e", tz="Asia/Tokyo")
    assert plant.read("T").to_dicts() == [{"e": 1706702400123000000, "local": 0}]


@pytest.mark.slow
def test_a_dry_run_needs_no_node_and_guards_formulas(path):
    path.write_text("s,n\n=A1,-1\n")
    assert cli("load", path, "--dry-run", "--format", "csv").stdout == "s,n\n'=A1,-1\n"
    assert cli("load", path, "--dry-run", "--format", "csv", "--no-guard-formulas").stdout == "s,n\n=A1,-1\n"


def test_the_command_reports_on_standard_error(plant, path):
    path.write_text("v\n1.5\n")
    done = cli("load", path, "--into", "T", "--type", "v=decimal(2)", url=plant.url)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "stored 1 row in T\n")
    failed = cli("load", path.with_name("absent"), "--into", "T", url=plant.url)
    assert failed.returncode and failed.stderr.startswith("tickplant: cannot open") and failed.stderr.count("\n") == 1


def test_a_derived_table_takes_no_file(plant, path):
    path.write_text("v\n1\n")
    plant.load(path, "T")
    plant.create_table("D", query="SELECT v FROM T")
    with pytest.raises(tickplant.DefinitionError, match="computed by a query"):
        plant.load(path, "D")
