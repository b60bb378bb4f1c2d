"""`tickplant deploy`."""

from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.project import Folder
from tickplant.tuples.errors import DefinitionError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Write what a scheduler needs to run a project.")


@app.command()
def nomad(
    project: Folder = Path(),
    output: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the jobs.")] = Path("nomad"),
    name: Annotated[str, typer.Option(metavar="PREFIX", help="Begins each job's and service's name.")] = "tickplant",
    project_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="The project's folder on the hosts. Default: as here.")
    ] = None,
    program: Annotated[
        str, typer.Option(metavar="FILE", help="The tickplant command on the hosts.")
    ] = "/opt/tickplant/venv/bin/tickplant",
    user: Annotated[str, typer.Option(metavar="NAME", help="Whom the nodes run as.")] = "tickplant",
    data_root: Annotated[
        str, typer.Option(metavar="DIR", help="Holds a data folder for each node that stays, unless it sets `data`.")
    ] = "/var/lib/tickplant",
    pin: Annotated[
        list[str] | None, typer.Option(metavar="NODE=CLIENT", help="Keep a node on the Nomad client of this name.")
    ] = None,
    cpu: Annotated[int, typer.Option(metavar="MHZ", min=1, help="Reserved for each node.")] = 1000,
    memory: Annotated[int, typer.Option(metavar="MB", min=10, help="Each node's limit, with its actors.")] = 2048,
) -> None:
    """Write a Nomad job for each of a project's nodes, and print the files' names. It does not contact Nomad."""
    from tickplant.node.nomad import Site, nomad_jobs

    pins: dict[str, str] = {}
    for each in pin or ():
        node, _, client = (part.strip() for part in each.partition("="))
        if not client or pins.setdefault(node, client) != client:
            raise DefinitionError(f"--pin takes NODE=CLIENT, once for a node; got {each!r}")
    site = Site(name, project_dir or str(project.resolve()), program, user, data_root, cpu, memory, pins)
    jobs = nomad_jobs(project, site)
    output.mkdir(parents=True, exist_ok=True)
    for job, text in jobs.items():
        (path := output / f"{job}.nomad.hcl").write_text(text, "utf-8")
        print(path)
