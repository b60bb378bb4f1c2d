"""`tickplant password` and `tickplant token`, which print settings for a user's block in tickplant.conf."""

import secrets
import sys

import typer

from tickplant.project.passwords import hash_password, hash_token
from tickplant.tuples.errors import DefinitionError


def password() -> None:
    """Read a password, and print its hash for tickplant.conf."""
    if sys.stdin.isatty():
        given = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        given = sys.stdin.readline().rstrip("\r\n")
    if not given:
        raise DefinitionError("the password is empty; give one on standard input")
    print(f'password-hash = "{hash_password(given)}"')


def token() -> None:
    """Make a token, and print it and then its hash for tickplant.conf."""
    made = secrets.token_urlsafe(32)
    print(f'{made}\ntoken-hashes = ["{hash_token(made)}"]')
