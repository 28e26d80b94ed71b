"""What the sweep remembers, so that it reads and weighs only the crons that have changed."""

from collections.abc import Callable, Collection

import sqlalchemy as sa

from headway.model.cron_runs import Cron
from headway.store.crons import changes, survey


class Agenda:
    def __init__(self) -> None:
        self.crons: dict[str, Cron] = {}
        self.deadlines: dict[str, float] = {}
        """When each cron's slots are next to be judged."""
        self._position: changes.Position | None = None

    def catch_up(
        self, db: sa.Connection, configured: Collection[str], deadline_of: Callable[[str], float]
    ) -> None:
        changed, position = changes.since(db, self._position)
        if changed is None:
            self.crons, self.deadlines = survey.all_crons(db), {}
            changed = {*configured, *self.crons}
        else:
            for names in survey.batches(changed):
                found = survey.all_crons(db, names)
                self.crons |= found
                for name in set(names) - set(found):
                    self.crons.pop(name, None)
        for name in changed:
            if name in self.crons or name in configured:
                self.deadlines[name] = deadline_of(name)
            else:
                self.deadlines.pop(name, None)
        self._position = position
