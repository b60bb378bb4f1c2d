"""What a project says of its nodes, with none of them running."""

import shutil
from unittest.mock import Mock

import pytest

import tickplant
from tests.helpers import ROOT
from tests.projects.projects import write
from tickplant.node import door
from tickplant.node.catalogue import Catalogue
from tickplant.node.checking import build, check_project, node_settings
from tickplant.node.compiler import Compiler
from tickplant.node.contents import Contents, Entry, listed
from tickplant.node.manifests import Manifest, Membership
from tickplant.node.place import choose_node, listening_at_url, usual_folder
from tickplant.node.revision import others_in
from tickplant.project.model import Project
from tickplant.project.nodes import digests_of, movable_nodes, read_addresses, secrets_of
from tickplant.project.problems import Level
from tickplant.project.reading import read_project
from tickplant.project.specs import StreamSpec
from tickplant.transport.keys import make_key

NODES = 'nodes { a.url = "tcp://127.0.0.1:1", b.url = "127.0.0.2:2", c.url = "tcp://far.example:3" }\n'
HEAD = NODES + "default-node = a\n"


def project_of(folder, conf):
    return read_project(write(folder, {"tickplant.conf": conf}))


@pytest.mark.parametrize(
    ("conf", "line", "error"),
    [
        (NODES, 1, "as in default-node = a"),
        (NODES + "default-node = d", 2, "no node 'd'"),
        ("nodes = [a]", 1, "nodes holds named blocks"),
        ('nodes.a = "tcp://127.0.0.1:1"', 1, "nodes.a is a block"),
        ("nodes.a.port = 1", 1, "give it the address"),
        ('nodes.a.url = "http://x"', 1, "is not a node's address"),
        ('nodes."a b".url = "x:1"', 1, "a name is 1 to 100"),
        (HEAD + "nodes.b.prot = 1", 3, "did you mean 'port'"),
        (HEAD + "nodes.b.actor-ports = 9", 3, "is a range"),
        (HEAD + 'nodes.d.url = "127.0.0.1:1"', 3, "d has the url of a"),
        (HEAD + 'roles.r { read = ["*"], node = a }', 3, "holds on every node"),
        (HEAD + 'streams.S.fields = "u string"\nfeeds.F { stream = S, user = u, node = b }', 4, "beside its stream"),
        (HEAD + "".join(f'nodes.n{n}.url = "h:{n + 1}"\n' for n in range(30)), 1, "at most 32 nodes"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, conf, line, error):
    [problem] = check_project(write(tmp_path, {"tickplant.conf": conf})).project.problems.of(Level.ERROR)
    assert error in problem.text and problem.place.line == line


def test_a_node_listens_at_its_url_and_has_settings_of_its_own(tmp_path):
    project = project_of(tmp_path, HEAD + "log-level = debug, data = all\nnodes.b { data = own, http = off }")
    assert node_settings(project, "b") == {"log_level": "debug", "data": str(tmp_path / "own"), "http": False}
    assert listening_at_url(project, "b", {}) == {"host": "127.0.0.2", "port": 2}
    assert listening_at_url(project, "c", {}) == {"host": "0.0.0.0", "port": 3, "advertise": "far.example"}
    for name, error in ((None, "--node a or b or c"), ("d", "no node 'd'")):
        with pytest.raises(tickplant.DefinitionError, match=error):
            choose_node(project, name)


def test_each_thing_has_its_node_and_only_nodes_without_rows_may_move(tmp_path):
    project = project_of(
        tmp_path,
        HEAD
        + """
        tables.Lines { node = b, fields = ["text string"] }
        tables.Count { node = c, query = "SELECT count() AS n FROM Lines" }
        adapters.in { node = c, class = "reader:Reader", ports.Out = Lines }
        adapters.played { type = simulation, into = Lines, file = only-on-a.csv }
        alerts.Many { node = c, query = "SELECT * FROM Count WHERE n > 5" }""",
    )
    (tmp_path / "reader.py").write_text(
        "import tickplant\nclass Reader(tickplant.Adapter):\n    outputs = {'Out': tickplant.Port('text string')}"
    )
    built = build(project, Compiler(), "c")
    assert not project.problems.of(Level.ERROR) and movable_nodes(project) == ["c"]
    contents = built.draft.contents
    assert [*contents.own().lasting(), *built.children] == ["table/Count", "alert/Many", "adapter/in"]
    homes = {"stream/Lines": "b", "stream/in.StatusOut": "b", "stream/LVAlerts": "a", "adapter/played": "a"}
    assert homes.items() <= contents.placed.items()


def test_digests_tell_of_definitions_and_not_of_hosts_or_secrets(tmp_path):
    def digests(folder, more=""):
        shutil.copytree(ROOT / "examples" / "demo", tmp_path / folder)
        with (tmp_path / folder / "tickplant.conf").open("a") as conf:
            conf.write(f"\n{HEAD}users.ann.password = one\nstreams.Extra.fields = [n int]\n{more}")
        return digests_of(read_project(tmp_path / folder))

    first = digests("first")
    assert digests("second", 'users.ann.password = two\nnodes.b { url = "h:9", data = x }') == first
    assert [name for name, each in digests("third", "streams.Extra.node = b").items() if first[name] != each] == [
        "stream/Extra"
    ]
    assert digests("fourth", "users.ann.token-hashes = [x]")["user/ann"] != first["user/ann"]


def test_secrets_are_compared_only_under_the_plants_key(tmp_path, monkeypatch):
    def secrets(password):
        monkeypatch.setenv("ANN_PASSWORD", password)
        users = "users.ann.password = ${ANN_PASSWORD}, users.bob.password = same, users.cy.keys = [cy]"
        return secrets_of(project_of(tmp_path / password, HEAD + users))

    first, second = secrets("one"), secrets("two")
    assert {name: first[name] == each for name, each in second.items()} == {"user/ann": False, "user/bob": True}
    # A door would otherwise make this process a member of its plant.
    monkeypatch.setattr(door, "join_plant", lambda *_: None)
    plants = [str(make_key(tmp_path / each, "plant").parent) for each in ("ours", "theirs")]
    ours, theirs, keyless = (door.Door(Mock(), each, None).seal(first) for each in (*plants, None))
    assert ours.keys() == {*first, "keys"} and set(ours.values()).isdisjoint(theirs.values()) and keyless == {}


def test_a_file_of_addresses(tmp_path):
    (path := tmp_path / "addresses").write_text("b tcp://10.0.0.1:1\n  c\t[::1]:3  # moved\nb 10.0.0.2:2\n")
    assert read_addresses(path) == {"b": "tcp://10.0.0.2:2", "c": "tcp://[::1]:3"}
    for text, error in (("\nb", "addresses:2: a line is"), ("b 10.0.0.1", "addresses:1: '10.0.0.1' is not")):
        path.write_text(text)
        with pytest.raises(tickplant.DefinitionError, match=error):
            read_addresses(path)


def test_a_lone_node_refuses_the_name_of_another(plant):
    plant.create_stream("Here", "n int", node="local")
    with pytest.raises(tickplant.NotFoundError, match="no node 'b'"):
        plant.create_table("There", "n int", node="b")


def test_nodes_that_are_started_from_one_folder_keep_their_data_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (project := Project(tmp_path)).default_node = "a"
    (tmp_path / "data").mkdir()
    catalogue = Catalogue(tmp_path / "data")
    assert [usual_folder(project, each) for each in "ab"] == ["data", "data-b"]
    # A lone node's rows are not passed over in silence.
    catalogue.become(Contents({"S": Entry(StreamSpec("S", ["n int"]))}))
    assert usual_folder(project, "b") == "data"
    catalogue.become(catalogue, Membership("a"))
    assert [usual_folder(project, each) for each in "ab"] == ["data", "data-b"]
    catalogue.become(catalogue, Membership("b"))
    assert usual_folder(project, "b") == "data"


def test_a_third_node_keeps_to_the_stream_that_it_used_before_another_took_the_name(tmp_path):
    streams = {node: Entry(StreamSpec("S", ["n int"]), node=node) for node in "ab"}
    manifests = {
        node: Manifest(node, 0, [], {}, **listed(Contents({"S": each})), reads={}, bases=[], actors=["stream/S"])
        for node, each in streams.items()
    }
    (project := Project(tmp_path)).nodes = dict.fromkeys("abc")
    (catalogue := Catalogue(tmp_path)).become(Contents({"S": streams["b"]}), Membership("c", manifests=manifests))
    assert others_in(catalogue, project).streams["S"].identity == streams["b"].identity
    assert catalogue.membership.holder_of("stream/S", "b") == "b"
