"""What `tickplant deploy nomad` writes and refuses. tests/hosts/test_nomad.py gives its jobs to Nomad."""

import re
import shutil
from dataclasses import replace

import pytest

import tickplant
from tests.helpers import ROOT, cli
from tickplant.node.nomad import Site, nomad_jobs

EXAMPLE = ROOT / "deploy/three-hosts"
SITE = Site("desk", "/etc/tickplant", "/bin/tickplant", "tickplant", "/srv", 100, 200)


def options_of(job):
    return dict(re.findall(r'^ +"(run|--[a-z-]+)", "(.*)",$', job, re.MULTILINE))


def edited(folder, old, new):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    text = (path := folder / "tickplant.conf").read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    return folder


def test_the_three_host_example_is_sound():
    assert "no errors and no warnings, in 2 tables, 1 stream, 1 adapter" in cli("check", EXAMPLE, check=True).stderr


def test_only_the_node_with_the_stream_stays(tmp_path):
    printed = cli("deploy", "nomad", EXAMPLE, cwd=tmp_path, check=True).stdout.split()
    assert printed == [f"nomad/tickplant-{node}.nomad.hcl" for node in ("feed", "store", "views")]
    feed, store, views = ((tmp_path / each).read_text() for each in printed)
    assert 'value     = "192.0.2.2"' in store and "static = 8011" in store
    assert options_of(store)["--data"] == "/var/lib/tickplant/store" and "--generation" not in options_of(store)
    assert re.findall(r'nomadService "(.*?)"', store) == ["tickplant-feed", "tickplant-views"]
    for job in (feed, views):
        assert "constraint" not in job and "static" not in job and "--generation" in options_of(job)
        assert options_of(job)["run"] == str(EXAMPLE.resolve())


def test_a_pinned_node_keeps_its_generation_and_a_project_its_own_settings(tmp_path):
    settings = 'store { url = "tcp://ticks.example.com:9000", data = /ticks, http-port = 8080 }'
    project = edited(tmp_path, 'store.url = "tcp://192.0.2.2:8011"', settings)
    jobs = nomad_jobs(project, replace(SITE, pins={"feed": 'a "b" \\'}))
    assert r'value     = "a \"b\" \\"' in jobs["desk-feed"] and "--generation" in options_of(jobs["desk-feed"])
    store = jobs["desk-store"]
    assert "attr.unique.hostname" in store and "--data" not in options_of(store)
    assert re.findall(r"static = (\d+)", store) == ["9000", "8080"]


@pytest.mark.parametrize(
    ("old", "new", "site", "reason"),
    [
        ("keys = keys", "", {}, "set keys"),
        ("http-host = 127.0.0.1", "", {}, "with no login"),
        ("192.0.2.2", "127.0.0.1", {}, "must name that host"),
        ("key = [symbol]", "key = [nothing]", {}, "no jobs were written"),
        ("nodes {", 'nodes {\nFeed.url = "tcp://192.0.2.4:1"', {}, "would both have the service desk-feed"),
        ("", "", {"name": "my desk"}, "cannot name a service"),
        ("", "", {"pins": {"veiws": "a"}}, "there is no node 'veiws'"),
        ("", "", {"program": "tickplant"}, "give it in full"),
        *(("", "", {"project": f"/a{text}"}, "cannot stand in") for text in ("${HOME}", "%{ if }", '\n"')),
    ],
)
def test_refusals(tmp_path, old, new, site, reason):
    with pytest.raises(tickplant.Error, match=reason):
        nomad_jobs(edited(tmp_path, old, new), replace(SITE, **site))
