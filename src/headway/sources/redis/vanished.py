"""Jobs whose id still waits, while what was stored under it has gone. Workers skip such ids."""

from collections import OrderedDict
from collections.abc import Iterable

MAX_REMEMBERED = 5000


class Vanished:
    def __init__(self) -> None:
        self._suspects: set[bytes] = set()
        self._counted: OrderedDict[bytes, None] = OrderedDict()

    def among(self, missing: Iterable[bytes]) -> list[bytes]:
        """Those that are newly certain. In a single read, a job may just have run in between."""
        before, self._suspects = self._suspects, set(missing)
        return self.uncounted(sorted(before & self._suspects))

    def uncounted(self, ids: Iterable[bytes]) -> list[bytes]:
        """Each id is returned only once."""
        new = [each for each in ids if each not in self._counted]
        self._counted.update(dict.fromkeys(new))
        while len(self._counted) > MAX_REMEMBERED:
            self._counted.popitem(last=False)
        return new
