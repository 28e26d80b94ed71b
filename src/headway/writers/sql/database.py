"""A connection that may also write."""

from contextlib import AbstractContextManager

from headway.sources.sql.database import Database


class WritableDatabase(Database):
    _file_mode = "rw"

    def change(self) -> AbstractContextManager[None]:
        """One transaction, committed on leaving, all within the timeout. Raises Unreadable."""
        return self._transaction(self._begin_change, "COMMIT")

    def _begin_change(self) -> list[str]:
        if self.backend == "sqlite":
            return ["BEGIN IMMEDIATE"]
        # With the limits of a read. A job that a worker has just taken must be seen as it is now.
        return [
            statement.replace("REPEATABLE READ", "READ COMMITTED").replace(" ONLY", " WRITE")
            for statement in self._beginning()
        ]
