"""`headway`, with a wall clock that is off by the seconds in the file that CLOCK_SHIFT names."""

import os
import time
from pathlib import Path

from headway.cli import main

_true_time, _file = time.time, Path(os.environ["CLOCK_SHIFT"])
time.time = lambda: _true_time() + float(_file.read_text())
main()
