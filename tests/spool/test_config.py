"""cfg and group files, as editors and spreadsheets save them."""

import csv
import io
from pathlib import Path

import pytest

from tickplant.actors.spool.matching import Matcher
from tickplant.project.files import FileError
from tickplant.project.spool.lines import Bands, Wish, read_cfg, read_group
from tickplant.project.spool.settings import spool_spec
from tickplant.project.spool.subscriptions import read_subscription, subscribers_in
from tickplant.tuples.errors import SettingError

GROUP = "INTC, Close\n/^A{1,2}(B|C)$, Open Interest\n//Top:CL_.*, [[all]]\n"
WISHES = [Wish("INTC", "Close"), Wish("/^A{1,2}(B|C)$", "Open Interest"), Wish("//Top:CL_.*", None)]
CFG = "O_NET_ALL, 7, 30\nTEST, 0, 100\n"
BANDS = [Bands("O_NET_ALL", 7, 30), Bands("TEST", 0, 100)]


def sheet(text, split, above=(), indent=0, **dialect):
    rows = [*above, *([""] * indent + split(line) for line in text.splitlines())]
    csv.writer(out := io.StringIO(), **dialect).writerows(row + [""] * (5 - len(row)) for row in rows)
    return out.getvalue()


def typed(line):
    return line.split(", ")


def opened(line):
    return line.split(",")


def header(text):
    return ["Group", "Low band", "High band"] if text == CFG else ["Relation", "Column"]


SAVED = {
    "as in the manual": lambda text: text,
    "by Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "on an old Mac": lambda text: text.replace("\n", "\r"),
    "with no last line end": str.strip,
    "with no spaces": lambda text: text.replace(", ", ","),
    "lined up": lambda text: "  " + text.replace(", ", " \t,\t ").replace("\n", " \n\t"),
    "from a web page": lambda text: text.replace(", ", ",\u00a0"),
    "with comments and gaps": lambda text: "# ours, 1, 2\n\n" + text.replace("\n", "  # why, and for whom\n \n"),
    "in upper case": lambda text: text.replace("[[all]]", "[[ALL]]"),
    "with days as fractions": lambda text: text.replace("7, 30", "7.0, 030.00"),
    "typed into a sheet": lambda text: sheet(text, typed),
    "typed into a sheet, with semicolons": lambda text: sheet(text, typed, delimiter=";"),
    "typed into a sheet, with tabs": lambda text: sheet(text, typed, delimiter="\t"),
    "typed into a sheet, all quoted": lambda text: sheet(text, typed, quoting=csv.QUOTE_ALL),
    "typed into a sheet's second column": lambda text: sheet(text, typed, indent=1),
    "opened and saved": lambda text: sheet(text, opened),
    "opened and saved, with semicolons": lambda text: sheet(text, opened, delimiter=";"),
    "opened and saved, all quoted": lambda text: sheet(text, opened, quoting=csv.QUOTE_ALL),
    "opened as one column": lambda text: sheet(text, lambda line: [line]),
    "under a title and a header": lambda text: sheet(text, typed, [["Desk prices"], [], header(text)]),
    "under a hint": lambda text: "sep=;\n" + sheet(text, typed, delimiter=";"),
}


@pytest.mark.parametrize("how", SAVED)
def test_files_read_the_same_however_they_were_saved(tmp_path, how):
    for text, read, expected in ((GROUP, read_group, WISHES), (CFG, read_cfg, BANDS)):
        (path := tmp_path / "file").write_bytes(SAVED[how](text).encode())
        assert [each for _, each in read(path)] == expected


@pytest.mark.parametrize(
    ("read", "bad", "cause"),
    [
        (read_cfg, "G, 7", "GROUP, LOW, HIGH"),
        (read_cfg, "G, 7, 30, 90", "GROUP, LOW, HIGH"),
        (read_cfg, "G, -1, 30", "low band is a whole number"),
        (read_cfg, "G, 7, 1.000", "high band is a whole number"),
        (read_cfg, "G, 7.5, 30", "low band is a whole number"),
        (read_group, "INTC", "RELATION, COLUMN"),
        (read_group, "INTC Close", "RELATION, COLUMN"),
        (read_group, "INTC, Close SUNW, Volume", "RELATION, COLUMN"),
        (read_group, '"INTC, Close', "RELATION, COLUMN"),
        (read_group, "/^A{1,2}$", "no column"),
        (read_group, "/(NG, Close", "not valid"),
        (read_group, "/^(?!NG), Close", "RE2"),
        (read_group, "/, Close", "empty"),
        (read_group, "INTC, [all]", r"\[\[all\]\]"),
        (read_group, "A" * 100_001, "at most"),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, read, bad, cause):
    (path := tmp_path / "file").write_text(f"# first\n\n{bad}\n")
    with pytest.raises(FileError, match=f"file:3: .*{cause}"):
        list(read(path))


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"\0" * 9, "half written"), (GROUP.encode("utf-16"), "not UTF-8")]
)
def test_a_file_that_is_no_text_is_refused(tmp_path, content, cause):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(FileError, match=cause):
        list(read_group(path))


def test_quotes_keep_a_name_whole(tmp_path):
    (path := tmp_path / "file").write_text('"Acme, ""A"" ", "Bid; close"\n\'=X, Close\n')
    assert dict(read_group(path)) == {1: Wish('Acme, "A"', "Bid; close"), 2: Wish("=X", "Close")}


def test_a_group_is_a_file_in_groups_and_editors_leavings_are_passed_over(tmp_path):
    (tmp_path / "groups").mkdir()
    for name, text in {
        "groups/TEST": GROUP,
        "A.CFG": "TEST,9,2",
        "._A.cfg": "?",
        "A.cfg~": "?",
        "~$A.cfg": "?",
    }.items():
        (tmp_path / name).write_text(text)
    found = read_subscription(tmp_path)
    assert list(found.groups) == ["TEST"] and "A.CFG:1: the low band is wider" in found.warnings[0]
    for name, cause in (("test", "did you mean 'TEST'"), ("../A.CFG", "no group")):
        (tmp_path / "b.cfg").write_text(f"\n{name}, 1, 2")
        with pytest.raises(FileError, match=f"b.cfg:2: .*{cause}"):
            read_subscription(tmp_path)
    with pytest.raises(FileError, match="give the folder above"):
        subscribers_in(tmp_path)


def test_more_patterns_than_one_automaton_holds():
    matcher = Matcher((Wish(f"/^S{number}$", None), number) for number in range(4500))
    assert [matcher.tags(f"T:S{number}") for number in (0, 2250, 4499, 4500)] == [[0], [2250], [4499], []]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"today": "28.3.24"}, "today is a date"),
        ({"tz": "New York"}, "no zone"),
        ({"cron": "daily"}, "not a schedule"),
        ({"cron": "* * * * *", "once": True}, "once or by cron"),
        ({"interval": "soon"}, "interval takes seconds"),
        ({"start": "end"}, "beginning or now"),
        ({"spool": "config/out"}, "in the config folder"),
        ({"source": None}, "give a spool its source"),
        ({"colums": "a"}, "did you mean 'columns'"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(SettingError, match=cause):
        spool_spec({"config": "config", "spool": "out", "source": "Facts"} | settings, Path())
