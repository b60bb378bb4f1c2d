"""The commands put together, and how a user's mistake ends one."""

import os
import re
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from tickplant.cli import (
    backup,
    control,
    credentials,
    demo,
    deploy,
    feeds,
    fsck,
    fx,
    guards,
    keys,
    load,
    project,
    query,
    replicate,
    run,
    simulate,
    spool,
    streams,
    tail,
)
from tickplant.cli.options import Url
from tickplant.tuples.errors import Error

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    project.init,
    project.check,
    run.run,
    project.reload,
    load.load,
    simulate.simulate,
    query.query,
    tail.tail,
    fsck.fsck,
]
_COMMANDS += [*streams.COMMANDS, *guards.COMMANDS, *replicate.COMMANDS, *feeds.COMMANDS, *spool.COMMANDS]
_COMMANDS += [control.status, control.start, control.stop, control.restart, control.suspend, control.resume]
_COMMANDS += [control.log_level, credentials.password, credentials.token]
_COMMANDS += [backup.backup, backup.restore]
for command in _COMMANDS:
    # People give `reload` a folder, as they do `run`, and it tells them why it takes none.
    settings = {"allow_extra_args": command is project.reload}
    # The list of commands would otherwise cut a first sentence off at the line's end.
    app.command(short_help=re.split(r"(?<=\.)\s", command.__doc__ or "")[0], context_settings=settings)(command)
app.add_typer(deploy.app, name="deploy")
app.add_typer(fx.app, name="fx")
app.add_typer(keys.app, name="keys")


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"tickplant {version('tickplant')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
    url: Url = None,
    key_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your .key_secret file. Default: TICKPLANT_KEY_FILE.")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Log in, with TICKPLANT_PASSWORD or TICKPLANT_TOKEN. Default: TICKPLANT_USER."
        ),
    ] = None,
) -> None:
    """A market-data server: durable sequenced streams and live tables."""
    # Every command's `connect` looks there. A secret has no option, since `ps` would show it.
    given = {"TICKPLANT_URL": url, "TICKPLANT_KEY_FILE": key_file, "TICKPLANT_USER": user}
    os.environ.update({name: value for name, value in given.items() if value is not None})


def main() -> None:
    # So that a command tidies up, and stops any node of its own, as it does on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="tickplant")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError) as error:
        sys.exit(f"tickplant: {error}")
