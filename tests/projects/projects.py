"""Projects written into a folder."""

from tickplant.node.checking import check_project
from tickplant.project.problems import Level

LVCONF = "src/main/liveview"


def write(folder, files):
    """A text of None removes the file."""
    for name, text in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    return folder


def lvconf(name, inside="", kind="data-table", attributes=""):
    """Its element is on line 2, and what is inside begins on line 3."""
    text = (
        f'<liveview-configuration>\n<{kind} id="{name}" {attributes}>\n{inside}\n</{kind}>\n</liveview-configuration>'
    )
    return {f"{LVCONF}/{name}.lvconf": text}


def columns(fields, key):
    """On two lines."""
    listed = "".join('<field name="{}" type="{}"/>'.format(*each.split()) for each in fields.split(", "))
    references = "".join(f'<field ref="{each}"/>' for each in key.split(", "))
    return f"<fields>{listed}</fields>\n<primary-key>{references}</primary-key>\n"


def aggregation(source, projection, more=""):
    query = f"<query><projection>{projection}</projection>{more}</query>"
    inside = f'<aggregation table-ref="{source}">{query}</aggregation>'
    return f"<data-sources><data-source>{inside}</data-source></data-sources>"


def problems(folder, files=None, level=Level.ERROR):
    """Each as `file:line: text`."""
    found = check_project(write(folder, files or {})).project.problems.of(level)
    return [f"{each.place.file.name}:{each.place.line}: {each.text}" for each in found]


def pids(plant):
    return {row["name"]: row["pid"] for row in plant.status()}


def rows(plant, sql):
    return [tuple(row.values()) for row in plant.query(sql).to_dicts()]
