"""The `tickplant` command."""

from tickplant.cli.app import main

__all__ = ["main"]
