from datetime import UTC, datetime
from pathlib import Path

import pytest

import tickplant
from tests.helpers import cli, wait_for
from tests.replication.rig import copied, failure, pull, trades
from tests.replication.test_filters import MAPPING
from tickplant.project.replication.checking import replication_spec
from tickplant.project.replication.lists import read_instruments, read_mapping
from tickplant.project.replication.mapping import Mapping
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import parse_fields

ONE = {"source_stream": "A", "target_stream": "B"}
INSTRUMENTS = ["EQUITY:AAPL", "EQUITY:EPAM", "FX:EUR/USD"]


def test_the_defaults_are_the_specs():
    spec = replication_spec(ONE | {"use_dedicated_connection": False, "compatible_with_4_3": False}, Path())
    assert (spec.mode, spec.reload_mode, spec.instruments, spec.interval_start) == ("live", "allow", None, None)
    assert not (spec.low_latency or spec.start_from_current_time or spec.replicate_all_streams)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, "say what to copy"),
        ({"replicate_all_streams": True, "streams": "A:B"}, "give only one"),
        (ONE | {"streams": "C:D"}, "give only one"),
        ({"streams": "A:B", "target_stream": "C"}, "goes with source_stream"),
        (ONE | {"exclude_streams": "C"}, "goes with replicate_all_streams"),
        ({"streams": "A:C,B:C"}, "target of two pairs"),
        ({"streams": "A:B:C"}, "a name is"),
        ({"source_stream": "A"}, "A would be its own target"),
        ({"replicate_all_streams": True}, "its own target"),
        ({"source_stream": "A", "target_stream": "LVAlerts"}, "system stream"),
        (ONE | {"source_url": "dxtick://127.0.0.1:8011"}, "TimeBase's own wire protocol is not supported"),
        (ONE | {"compatible_with_4_3": True}, "TimeBase's own wire protocol is not supported"),
        (ONE | {"target_url": "nowhere"}, "not a node's address"),
        (ONE | {"source_user": "ann"}, "both source_user and source_password"),
        (ONE | {"reload_mode": "alow"}, "did you mean 'allow'"),
        (ONE | {"low_latncy": True}, "did you mean 'low_latency'"),
        (ONE | {"low_latency": "very"}, "true or false"),
        (ONE | {"schedule": "0 18 * * *"}, "goes with the mode batch"),
        (ONE | {"mode": "batch", "schedule": "daily"}, "not a schedule"),
        (ONE | {"interval_start": datetime(2024, 1, 2, tzinfo=UTC), "interval_end": "2024-01-01"}, "not after"),
        (ONE | {"interval_start": "01/02/2024"}, "not an ISO 8601 time"),
        (ONE | {"interval_start": 1, "start_from_current_time": True}, "each say where to begin"),
        (ONE | {"instruments": "EQUITY:"}, "not an instrument"),
        (ONE | {"instruments": []}, "names no instrument"),
        (ONE | {"instruments": "A", "instruments_file": "list.txt"}, "either instruments or instruments_file"),
        (ONE | {"instruments_file": "absent.txt"}, "absent.txt: it cannot be read"),
        (ONE | {"type_mapping": ["Class,A,B", "Class,A,C"]}, "both to B and to C"),
    ],
)
def test_a_mistake_is_refused_and_adds_nothing(here, settings, reason):
    with pytest.raises(tickplant.DefinitionError, match=reason):
        here.replicate(**settings)
    assert here.status() == []


def test_one_target_has_one_replication(here, there):
    trades(there)
    pull(here, there)
    with pytest.raises(tickplant.DefinitionError, match="replication/Copy fills Copy already"):
        pull(here, there, name="other")
    with pytest.raises(tickplant.DefinitionError, match="reload_mode differs"):
        pull(here, there, reload_mode="truncate")


SAVED = {
    "as it is": lambda text: text.encode(),
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "on an old Mac": lambda text: text.replace("\n", "\r").rstrip().encode(),
    "as Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "with semicolons": lambda text: ("sep=;\n" + text.replace(",", ";").replace("\n", ";;\n;;;\n")).encode(),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.split()).encode(),
    "in one column": lambda text: "".join(f'"{line}"\n' for line in text.split()).encode(),
    "spaced": lambda text: ("\n \n" + text.replace(",", " , ").replace(":", ": ").replace("\n", "\xa0\n\n")).encode(),
    "under a title": lambda text: f"For the London desk\n# checked\n{text}".encode(),
    "in lower case": lambda text: text.replace("Class,", "class,").replace("EQUITY", "Equity").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_files_read_the_same_however_they_were_saved(tmp_path, way):
    (path := tmp_path / "file").write_bytes(SAVED[way]("\n".join(INSTRUMENTS) + "\n"))
    assert read_instruments(path) == INSTRUMENTS
    path.write_bytes(SAVED[way](MAPPING))
    assert read_mapping(path) == MAPPING.split()


@pytest.mark.parametrize(
    "text",
    [
        ",".join(INSTRUMENTS),
        " ".join(INSTRUMENTS),
        "For the desk, in London\nAs of today\n" + "\n".join(INSTRUMENTS),
        "Type,Symbol\nEQUITY,AAPL\nEQUITY,EPAM\nfx,EUR/USD",
        "Symbol,Type\nAAPL,EQUITY\nEPAM,Equity\nEUR/USD,FX",
    ],
)
def test_instruments_in_a_row_or_in_two_columns(tmp_path, text):
    (path := tmp_path / "file").write_text(text)
    assert read_instruments(path) == INSTRUMENTS


@pytest.mark.parametrize(
    "text",
    [
        "AAPL\nBRK B\nbtcusdt\nFX:EUR/USD",
        "AAPL US Equity\nEURUSD Curncy\nVOD LN Equity",
        "btcusdt\nethusdt",
        "Brent",
        "EQUITY:BRK B\nAAPL\nCRYPTO:Bitcoin Cash",
    ],
)
def test_symbols_that_are_not_in_plain_capitals_are_not_taken_for_titles(tmp_path, text):
    (path := tmp_path / "file").write_text(f"Ticker\n{text}")
    assert read_instruments(path) == text.splitlines()


@pytest.mark.parametrize(
    ("read", "content", "reason"),
    [
        (read_instruments, b"Instrument\n\n", "names no instrument"),
        (read_instruments, b"FX:EUR/USD\n:AAPL", "file:2: ':AAPL' is not an instrument"),
        (read_instruments, b"A\nEQUITY:NESTL\xc9", "file:2: it is not UTF-8"),
        (read_instruments, b"For the London desk\nAAPL\nMSFT", "file:1: 'For the London desk' is unlike .* a title"),
        (read_instruments, b"For the London desk\nAAPL US Equity", "file:1: .* may be a title"),
        (read_instruments, b"For the London desk", "file:1: .* may be a title"),
        (read_instruments, b"Our list\nAs of today\nAAPL", "file:1: .* may be a title"),
        (read_instruments, b"Watchlist\nEQUITY:AAPL", "file:1: .* may be a title"),
        (read_instruments, b"Watchlist\nbtcusdt\nethusdt", "file:1: .* may be a title"),
        (read_instruments, b"watchlist\nAAPL", "file:1: .* may be a title"),
        (read_instruments, b"Desk: London\nEQUITY:AAPL", "file:1: .* may be a title"),
        (read_instruments, b"London, March 2024\nAAPL", "file:1: .* may be a title"),
        (read_instruments, b"BRK B\nEQUITY:AAPL", "file:1: .* give its type"),
        (read_instruments, b"EQUITY:AAPL\n\nCurrencies\nFX:EUR/USD", "file:3: .* may be a title"),
        (read_mapping, b"Clas,a.B,c.D", "file:1: 'Clas,a.B,c.D' is not a mapping"),
        (read_mapping, b"Kind,Source,Target\nField,volume,total", "file:2: the field 'volume' has no class"),
    ],
)
def test_a_bad_line_is_named(tmp_path, read, content, reason):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(tickplant.DefinitionError, match=reason):
        read(path)


def test_names_that_a_mapping_has_slightly_wrong_are_found():
    lines = ["Class,BAR,Candle", "Field,Bar.size,Bar.total", "Field,Bar.n,Bar.m", "Class,OfAnotherStream,Other"]
    assert Mapping(lines, "S").idle_names(Schema((MessageClass("Bar", parse_fields("n int")),))) == ["BAR", "Bar.size"]


def test_an_exclusion_in_the_wrong_letter_case_copies_nothing(here, there):
    there.create_stream("Secret", "n int")
    name = here.replicate(source_url=there.url, replicate_all_streams=True, exclude_streams="secret, NotYet")
    assert "names secret, and the source's stream is Secret" in failure(here, name) and not here.describe()


def test_a_streams_own_line_wins_and_another_streams_does_not_apply():
    lines, bar = ["S,Class,Bar,Own", "Class,Bar,General"], MessageClass("Bar", parse_fields("n int"))
    assert [Mapping(lines, stream).rename(bar).name for stream in ("S", "T")] == ["Own", "General"]


def test_a_project_logs_in_to_a_site_that_has_users(here, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "tickplant.conf").write_text("""
        roles.reader { read = [Trades] }
        users.ann { token = "a-token-of-more-than-twenty-letters", roles = [reader] }
    """)
    (project := tmp_path / "project").mkdir()
    (project / "list.txt").write_text("EQUITY:A\n")
    monkeypatch.setenv("SECRET", "a-token-of-more-than-twenty-letters")
    with tickplant.start(site, data=tmp_path / "a") as there:
        trades(there)
        trades(there, "Private")
        assert "needs a login" in failure(here, pull(here, there))
        assert "is wrong" in failure(here, pull(here, there, source_user="ann", source_password="guess", replace=True))
        (project / "tickplant.conf").write_text(f"""
            tables.Copy {{ fields = ["time timestamp", "symbol string", "n int"], time = time }}
            replications.desk {{
              source-url = "{there.url}", source-user = ann, source-password = ${{SECRET}}
              streams = ["Trades:Copy", Private], instruments-file = list.txt, dedicated-connection = true
            }}
        """)
        with tickplant.start(project, data=tmp_path / "b") as plant:
            wait_for(lambda: len(plant.replications()) == 2)
            assert "ann lacks the right to list" in failure(plant, "replication/desk:Private")
            assert copied(plant, "desk:Copy") == [0, 1, 2] and len(plant.query("SELECT * FROM Copy")) == 3
            there.alter_stream("Trades", add=["venue string"])
            assert "tickplant.conf defines stream/Copy" in failure(plant, "replication/desk:Copy")
            assert "twenty" not in (tmp_path / "b" / "catalogue.json").read_text()
            (project / "tickplant.conf").write_text(
                'tables.Copy { fields = ["time timestamp", "symbol string", "n int"], time = time }'
            )
            plant.reload()
            assert [row["kind"] for row in plant.status()] == ["stream", "table"]


def test_check_names_the_line(tmp_path):
    (tmp_path / "tickplant.conf").write_text(
        "replications.x {\n source-stream = A, target-stream = B\n"
        " reload-mode = sometimes\n compatible-with-4.3 = true\n}"
    )
    said = (ran := cli("check", tmp_path)).stdout + ran.stderr
    assert ran.returncode == 1 and ":3" in said and "no reload-mode 'sometimes'" in said and "wire protocol" in said
