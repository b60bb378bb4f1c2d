"""`tickplant keys`."""

from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Format, OutputFormat
from tickplant.cli.output import Printer
from tickplant.transport.keys import PLANT, SECRET, listed_keys, make_key
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import parse_fields

_FIELDS = parse_fields("name string, public_key string, has_secret bool")

Folder = Annotated[Path, typer.Option("--keys", metavar="DIR", help="The folder that the node's `keys` setting names.")]

app = typer.Typer(no_args_is_help=True, help="Make and list the keys that encrypt a plant's sockets.")


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A client's. Default: the plant's own.")] = PLANT,
    folder: Folder = Path("keys"),
) -> None:
    """Make a key pair, and print the path of its secret file."""
    print(make_key(folder, name))
    if name == PLANT:
        typer.echo("Give every node of the plant this folder, and no one else the secret file.", err=True)
    else:
        typer.echo("Move that file to the client. A running node takes the key at `tickplant reload`.", err=True)


@app.command("list")
def list_(folder: Folder = Path("keys"), format_: OutputFormat = Format.TABLE) -> None:
    """Print the keys that the folder lets in. To revoke one, delete its .key file and reload."""
    keys, faults = listed_keys(folder)
    Printer(format_, _FIELDS).print(
        [
            {"name": name, "public_key": key, "has_secret": (folder / (name + SECRET)).exists()}
            for name, key in keys.items()
        ]
    )
    if faults:
        raise DefinitionError("\n".join(faults))
