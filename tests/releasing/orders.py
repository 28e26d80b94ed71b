"""A job that fails until its code is mended, and notes each success in $SHOP_FOLDER/passed."""

import os
from pathlib import Path


def perform(order):
    folder = Path(os.environ["SHOP_FOLDER"])
    if not (folder / "mended").exists():
        raise (ValueError if order.startswith("other") else KeyError)(f"secret-of-{order}")
    with (folder / "passed").open("a") as file:
        file.write(f"{order}\n")
