from pathlib import Path

from tests.limits.table import ALL, AT, FAR, Past, case
from tests.projects.projects import write
from tickplant.node.checking import check_project
from tickplant.project.hocon import read_hocon
from tickplant.project.liveview.schemas import imported_fields
from tickplant.project.model import Project
from tickplant.project.problems import Level
from tickplant.project.xml import parse_xml
from tickplant.transport.keys import make_key


def refuse_for(project):
    for each in project.problems.of(Level.ERROR):
        raise Past(each.text)


def check(text):
    built = check_project(write(Path.cwd(), {"tickplant.conf": text}))
    refuse_for(built.project)
    return built


def values_of(text, others=None):
    folder = write(Path.cwd(), {"a.conf": text} | (others or {}))
    document = read_hocon(folder / "a.conf", project := Project(folder))
    refuse_for(project)
    return document.values


@case("Streams, tables, actors and the like", far=3, costly=ALL)
def definitions(count):
    built = check("streams {\n" + "".join(f'S{at}.fields = "n int"\n' for at in range(count)) + "}")
    assert len(built.draft.contents.streams) == count


@case("Nodes", far=10, costly=FAR)
def nodes(count):
    text = "".join(f'nodes.n{at}.url = "tcp://127.0.0.1:{at + 1}"\n' for at in range(count))
    assert len(check(text + "default-node = n0").project.nodes) == count


@case("A project's file, or a cfg, group, instrument or mapping file", far=10, costly=AT)
def file_size(size):
    assert values_of("a = 1\n".ljust(size, "#")) == {"a": 1}


@case("Nesting of HOCON or XML")
def hocon_depth(depth):
    assert values_of("a {" * (depth - 1) + "a = 1" + "}" * (depth - 1))


@case("Nesting of HOCON or XML", far=1000)
def xml_depth(depth):
    assert len(list(parse_xml("<a>" * depth + "</a>" * depth, Path("a.xml")).iter())) == depth


@case("HOCON once its substitutions are made, with 64 bytes for each value", far=1 << 20, slack=1 << 14, costly=ALL)
def hocon_expansion(size):
    """Each line doubles the last."""
    lines = size.bit_length() - 12 if size > 1 << 25 else 5
    first = "x" * (size // (2 ** (lines + 1) - 1) - 64)
    text = f'a0 = "{first}"\n' + "".join(f"a{at + 1} = ${{a{at}}}${{a{at}}}\n" for at in range(lines))
    assert values_of(text)[f"a{lines}"] == first * 2**lines


@case("Files that a HOCON file includes", far=5, costly=FAR)
def included_files(count):
    others = {f"{at}.conf": f"a{at} = 1" for at in range(count)}
    assert len(values_of("".join(f'include "{name}"\n' for name in others), others)) == count


@case("Fields of an imported schema, nested ones included", far=1000)
def imported_schema(count):
    tuples, rest = divmod(count, 1000)
    inner = "".join(f'<field name="f{at}" type="int"/>' for at in range(999))
    outer = "".join(f'<field name="t{at}" type="tuple" value="Inner"/>' for at in range(tuples))
    outer += "".join(f'<field name="f{at}" type="int"/>' for at in range(rest))
    schemas = f'<schema name="Inner">{inner}</schema><schema name="Outer">{outer}</schema>'
    folder = write(Path.cwd(), {"m.sbint": f"<interface><named-schemas>{schemas}</named-schemas></interface>"})
    assert len(imported_fields(folder, "m", "Outer")) == tuples + rest


@case("The name of a stream, table or anything else", far=10_000)
def key_name(size):
    make_key(Path("keys"), "plant")
    assert make_key(Path("keys"), "k" * size).exists()
