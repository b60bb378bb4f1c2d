"""Settings, checked without a node."""

import subprocess
import sys

import pytest

from tests.projects.projects import problems
from tests.simulation.rig import describing, field, filed, sbfs
from tickplant.project.simulation.spec import SimulationSpec
from tickplant.project.specs import StreamSpec
from tickplant.tuples.errors import SettingError

DESCRIBE = describing(
    StreamSpec("T", ["id long", "time timestamp"], ["id"]),
    StreamSpec("Other", ["id string"]),
    StreamSpec("Times", ["time timestamp"]),
)


@pytest.mark.parametrize(
    ("settings", "blamed", "message"),
    [
        ({"into": None}, None, "give into"),
        ({"into": "Nope"}, "into", "no table or stream"),
        ({"rate": 0}, "rate", "a number from"),
        ({"rate": "fast"}, "rate", "a number from"),
        ({"rate": float("nan")}, "rate", "a number from"),
        ({"rate": 5, "flat_out": True}, "flat_out", "rate and flat-out"),
        ({"rows": 1.5}, "rows", "whole number"),
        ({"seed": -1}, "seed", "whole number"),
        ({"loop": "yes please"}, "loop", "true or false"),
        ({"loop": True}, None, "never run out"),
        ({"speed": 2}, None, "give rate"),
        ({"tz": "Europe/Paris"}, None, "how to read a file"),
        ({"stamp": "tim"}, "stamp", "did you mean 'time'"),
        ({"stamp": ["id"]}, "stamp", "no timestamp column"),
        ({"file": "gone.csv"}, "file", "there is no file"),
        ({"file": "a.csv", "tz": "Mars"}, "tz", "^tz takes an IANA"),
        ({"file": "a.csv", "types": {"id": "money"}}, "types", "unknown type"),
        ({"file": "a.csv", "types": {"ID": "string"}}, "types", "as long"),
        ({"file": "a.csv", "time_format": "%Q"}, "time_format", "does not know"),
        ({"file": "a.csv", "seed": 1}, "seed", "no use"),
        ({"file": "a.csv", "sim_stream": "S"}, None, ".sbfs"),
        ({"file": "a.csv", "stream": "T"}, "stream", "one of them"),
        ({"file": "a.sbfs", "sim_stream": "R"}, "sim_stream", "no stream 'R'"),
        ({"file": "a.sbfs", "into": None}, "into", "give into"),
        ({"file": "a.sbfs", "into": "Other"}, "file", "has it as string"),
        ({"file": "a.sbfs", "into": "Times"}, "file", "which Times lacks"),
        ({"stream": "Nope"}, "stream", "no table or stream"),
        ({"stream": "Times"}, "into", "in the key of T"),
        ({"stream": "T", "time": "id"}, "time", "no timestamp column"),
    ],
    ids=lambda value: str(value),
)
def test_a_fault_is_laid_to_its_setting(rig, settings, blamed, message):
    rig.write("a.sbfs", sbfs(filed(field("id", "long"), file=rig.write("a.csv", "1\n"))))
    with pytest.raises(SettingError, match=message) as raised:
        SimulationSpec(**{"into": "T"} | settings).check(rig.folder, DESCRIBE)
    assert raised.value.setting == ((blamed,) if blamed else ())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("into = Nope", "no table or stream 'Nope'"),
        ("into = T, file = gone.csv, speed = 2, loop = true, time = time", "there is no file"),
        ("into = T, fiel = a.sbfs, sim-stream = S, loop = true", "did you mean 'file'"),
        ("into = LVTables", "system table"),
        ("into = T, stream = LVActors", "system table"),
    ],
)
def test_one_mistake_in_a_project_is_one_error(tmp_path, settings, message):
    conf = f'streams.T.fields = ["time timestamp"]\nadapters.feed {{ type = simulation, {settings} }}'
    (found,) = problems(tmp_path, {"tickplant.conf": conf})
    assert found.startswith("tickplant.conf:2: ") and message in found


@pytest.mark.parametrize("stream", ['fields = ["time timestmp"]', ""])
def test_an_error_in_its_stream_is_not_the_adapters_too(tmp_path, stream):
    conf = f"streams.T {{ {stream} }}\nadapters.feed {{ type = simulation, into = T, stamp = time }}"
    (found,) = problems(tmp_path, {"tickplant.conf": conf})
    assert found.startswith("tickplant.conf:1: ")


def test_files_and_targets(tmp_path):
    (resources := tmp_path / "src/main/resources").mkdir(parents=True)
    (resources / "a.sbfs").write_text(sbfs(filed(field("id", "long"))))
    spec = SimulationSpec(file="a.sbfs")
    assert (spec.files(tmp_path), spec.targets(tmp_path)) == ([resources / "a.sbfs", resources / "data.csv"], ["S"])
    (resources / "a.sbfs").write_text("<broken")
    assert (spec.files(tmp_path), spec.targets(tmp_path)) == ([resources / "a.sbfs"], [])


def test_a_check_imports_nothing_heavy(rig):
    rig.write("a.sbfs", sbfs(filed(field("id", "long"), file=rig.write("a.csv", "1\n"))))
    code = """import sys, pathlib
from tickplant.project.simulation.spec import SimulationSpec
print(SimulationSpec(file="a.sbfs").check(pathlib.Path(), lambda name: {"fields": ["id long"], "key": []}))
print({"duckdb", "pyarrow", "numpy"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=rig.folder, text=True) == "[]\nset()\n"
