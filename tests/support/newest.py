"""What changes under `make newest`."""

import os
from pathlib import Path

NEWEST = Path(folder) if (folder := os.environ.get("HEADWAY_TEST_NEWEST")) else None
"""Holds a folder for each server from conda-forge, named after its package. None in other runs."""


def latest(pins):
    """These npm releases, or under `make newest` the latest of each."""
    return tuple(f"{pin.rpartition('@')[0]}@latest" for pin in pins) if NEWEST else pins
