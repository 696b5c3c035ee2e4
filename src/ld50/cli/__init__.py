"""The `ld50` command. Modules here import the numeric stack only inside functions."""

from ld50.cli.app import main

__all__ = ["main"]
