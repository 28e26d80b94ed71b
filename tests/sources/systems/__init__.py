"""A module here gives DRIVERS: by name, a Driver class that is built from pytest's `request`."""

import pkgutil
from importlib import import_module

SYSTEMS = {
    name: driver
    for module in pkgutil.iter_modules(__path__)
    for name, driver in getattr(import_module(f"{__name__}.{module.name}"), "DRIVERS", {}).items()
}
