"""`tickplant init`, `check` and `reload`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Discard, Url
from tickplant.client.plant import connect
from tickplant.project.problems import Level
from tickplant.tuples.errors import DefinitionError, UnavailableError
from tickplant.tuples.wording import counted

Folder = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project's folder.")]

_STARTER = '''\
# After an edit, `tickplant check` finds mistakes, and `tickplant reload` applies it to the running node.

# A table with a key holds the latest row of each.
tables.Quotes {
  fields = ["symbol string", "venue string", "bid decimal(4)", "size long", "time timestamp"]
  key = [symbol, venue]
  retain-for = 1d
}

# A table with a query is that query's result, kept live.
tables.Best {
  query = """
    SELECT symbol, max(bid) AS bid, sum(size) AS size, count() AS venues
    FROM Quotes GROUP BY symbol"""
}

# Made-up rows. Remove this once you have a feed of your own.
adapters.quotes { type = simulation, into = Quotes, rate = 20 }
'''


def init(project: Folder = Path()) -> None:
    """Write a small working project."""
    if (path := project / "tickplant.conf").exists() or project.is_file():
        raise DefinitionError(f"{project if project.is_file() else path} exists already; name another folder")
    project.mkdir(parents=True, exist_ok=True)
    path.write_text(_STARTER, "utf-8")
    typer.echo(
        f"wrote {path}. Run it, and watch it from another terminal:\n  tickplant run {shlex.quote(str(project))}\n"
        '  tickplant query --live "SELECT * FROM Best"',
        err=True,
    )


def check(project: Folder = Path()) -> None:
    """Find a project's errors without running it."""
    from tickplant.node.checking import check_project

    built = check_project(project)
    problems = built.project.problems
    for problem in problems.of(*Level):
        typer.echo(problem, err=True)
    kinds = [each.kind for each in built.project.definitions.values()]
    defined = ", ".join(counted(kinds.count(kind), kind, zero="no") for kind in dict.fromkeys(["table", *kinds]))
    errors, warnings = (len(problems.of(level)) for level in (Level.ERROR, Level.WARNING))
    found = f"{counted(errors, 'error', zero='no')} and {counted(warnings, 'warning', zero='no')}"
    typer.echo(f"{project}: {found}{'' if errors else f', in {defined}'}", err=True)
    raise typer.Exit(1 if errors else 0)


def reload(context: typer.Context, discard: Discard = None, url: Url = None) -> None:
    """Apply the edits to a running node's project, restarting only what they affect. The node knows its folder."""
    if context.args:
        raise DefinitionError(
            "reload takes no folder, since a running node reads its own project's folder again. Leave out "
            f"{shlex.join(context.args)}, and name the node with --url unless it is at the default address"
        )
    with connect(url) as plant:
        report = plant.reload(discard=discard or ())
    done = [
        f"{what} {', '.join(report[what])}" for what in ("compiled", "started", "restarted", "stopped") if report[what]
    ]
    typer.echo("\n".join([*report["warnings"], *(done or ["nothing has changed"])]), err=True)
    if report["failures"]:
        raise UnavailableError("the edit is applied, but " + "\nand ".join(report["failures"]))
