"""django-tasks-db: one table, with no retries and no record of workers."""

import sqlalchemy as sa

from headway.sources.sql.library import LibrarySource, LibraryTable
from headway.sources.sql.settings import Columns, States


class TaskResults(LibraryTable):
    keeps_all = True
    blind_spots = ()

    def adapt(self) -> None:
        self.columns["run_at"] = sa.literal_column(self._due())
        self.derived["error"] = sa.func.replace(self.columns["error"], "builtins.", "")

    def index_advice(self) -> str:
        advice = super().index_advice()
        # MariaDB cannot index an expression.
        is_able = self.database.backend != "mysql"
        return advice.replace("run_after", self._due()) if is_able else advice

    def _due(self) -> str:
        """A task that is to run at once has the year 9999 as its `run_after`."""
        far = "9000-01-01 00:00:00" + "+00" * (self.database.backend == "postgresql")
        return f"(CASE WHEN run_after < '{far}' THEN run_after END)"


class DjangoTasksSource(LibrarySource):
    kind = "django-tasks"
    table_name = "django_tasks_database_dbtaskresult"
    table_type = TaskResults
    family = ("django_tasks_database_",)
    columns = Columns(
        queue="queue_name",
        run_at="run_after",
        attempts="",
        error="exception_class_path",
        task="task_path",
    )
    states = States(pending=("READY", "NEW"), done=("SUCCESSFUL", "SUCCEEDED"), dead="FAILED")
