"""`tickplant run`."""

from pathlib import Path
from typing import Annotated

import typer

from tickplant.cli.options import Discard


def run(
    project: Annotated[
        Path | None, typer.Argument(metavar="PROJECT", help="A folder with tickplant.conf or lvconf files.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="DIR", help="The folder that holds the streams. Default: ./data.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one. Default: 8011.")
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, needs --keys. Default: 127.0.0.1."),
    ] = None,
    keys: Annotated[
        str | None, typer.Option(metavar="DIR", help="Encrypt, and let in only the keys in this folder.")
    ] = None,
    advertise: Annotated[
        str | None, typer.Option(metavar="HOST", help="How other hosts reach this one. Default: that of --host.")
    ] = None,
    actor_ports: Annotated[
        str | None, typer.Option(metavar="FIRST-LAST", help="The ports that actors take, one each. Default: any.")
    ] = None,
    addresses: Annotated[
        str | None, typer.Option(metavar="FILE", help="Lines of NAME URL that say where other nodes are now.")
    ] = None,
    generation: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Higher for each new placement; it fences earlier ones.")
    ] = None,
    http: Annotated[
        bool | None, typer.Option("--http/--no-http", help="Whether to serve the page and REST. Default: yes.")
    ] = None,
    http_port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one. Default: 11080.")
    ] = None,
    http_host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Beyond loopback, needs users or --insecure. Default: that of --host."),
    ] = None,
    tls_certificate: Annotated[
        str | None, typer.Option(metavar="FILE", help="Serve HTTPS, with this PEM chain.")
    ] = None,
    tls_key: Annotated[str | None, typer.Option(metavar="FILE", help="Its private key, as PEM.")] = None,
    allowed_hosts: Annotated[
        str | None, typer.Option(metavar="A,B", help="Other names by which clients reach the gateway.")
    ] = None,
    allowed_origins: Annotated[
        str | None, typer.Option(metavar="A,B", help="Other sites whose pages may use the gateway.")
    ] = None,
    insecure: Annotated[
        bool | None, typer.Option("--insecure", help="Listen beyond loopback with no keys, or with no users.")
    ] = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="Which of the project's nodes this is.")] = None,
    log_level: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="off, error, warning, info (the default), debug or trace.")
    ] = None,
    discard: Discard = None,
) -> None:
    """Run a node until SIGTERM or Ctrl-C. Options override the project's settings."""
    from tickplant.node import process

    options = {"data": data, "port": port, "host": host, "log_level": log_level, "keys": keys, "insecure": insecure}
    options |= {"http": http, "http_port": http_port, "http_host": http_host}
    options |= {"tls_certificate": tls_certificate, "tls_key": tls_key}
    options |= {"allowed_hosts": allowed_hosts, "allowed_origins": allowed_origins}
    options |= {"advertise": advertise, "actor_ports": actor_ports, "addresses": addresses, "generation": generation}
    given = {name: value for name, value in options.items() if value is not None}
    settings = process.Settings(given, None if project is None else str(project), discard or (), node)
    process.run(settings, lambda *urls: print("ready", *filter(None, urls), flush=True))
