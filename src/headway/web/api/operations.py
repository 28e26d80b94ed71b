"""Every route of the API, with the types that it takes and gives."""

from typing import Any

from msgspec import Struct

from headway.calibration.report import Calibration
from headway.crons.messages import Beat, Finish, Orders, Start, Terms
from headway.model.acceptance import AcceptedIncident, AcceptRequest
from headway.model.cron_status import CronStatus
from headway.model.deploys import DeployList, DeployMark, DeployRequest
from headway.model.drills import DrillRequest, DrillRound, DrillTerms
from headway.model.failures import FailureList, FailureQuery
from headway.model.incidents import (
    AckRequest,
    IncidentDetail,
    IncidentPage,
    Silence,
    SilenceList,
    SilenceRequest,
)
from headway.model.learned import Learned
from headway.model.reports import Envelope
from headway.model.scheduler_news import SchedulerReply, SchedulerReport
from headway.model.schedulers import SchedulerStatus
from headway.model.status import QueueStatus, StatusDocument
from headway.model.tasks import TaskList
from headway.store.incidents.views import IncidentQuery
from headway.web.api.baselines import BaselineQuery
from headway.web.api.calibration import CalibrationQuery
from headway.web.api.crons import RunList, RunQuery, ShownRun
from headway.web.api.deploys import DeployQuery
from headway.web.api.history import HistoryQuery, QueueHistory
from headway.web.api.queues import OwnHealth, Stored
from headway.web.api.schedulers import Forgotten
from headway.web.api.task_history import TaskHistory, TaskHistoryQuery
from headway.web.api.tasks import TaskQuery


class Operation(Struct, frozen=True):
    name: str
    route: str
    summary: str
    reply: Any
    """`str` stands for plain text."""
    body: Any = None
    query: Any = None
    is_check: bool = False
    """When what it reports on is unhealthy, the same reply comes with status 503."""


_RUNS = "/api/v1/crons/{name}/runs"
_DRILL = "/api/v1/drills/{id}"
_INCIDENT = "/api/v1/incidents/{id}"

OPERATIONS = [
    Operation("getStatus", "GET /api/v1/status", "Every verdict, worst first", StatusDocument),
    Operation(
        "getHistory",
        "GET /api/v1/history",
        "What a queue's charts show",
        QueueHistory,
        query=HistoryQuery,
    ),
    Operation(
        "getBaseline",
        "GET /api/v1/baselines",
        "What has been learned of a queue",
        Learned,
        query=BaselineQuery,
    ),
    Operation(
        "listDeploys", "GET /api/v1/deploys", "Deploys, newest first", DeployList, query=DeployQuery
    ),
    Operation(
        "listTasks", "GET /api/v1/tasks", "What each task has done", TaskList, query=TaskQuery
    ),
    Operation(
        "getTaskHistory",
        "GET /api/v1/tasks/history",
        "What a task's charts show",
        TaskHistory,
        query=TaskHistoryQuery,
    ),
    Operation(
        "listFailures",
        "GET /api/v1/failures",
        "Failed jobs, newest first",
        FailureList,
        query=FailureQuery,
    ),
    Operation("markDeploy", "POST /api/v1/deploys", "Mark a deploy", DeployMark, DeployRequest),
    Operation("report", "POST /api/v1/reports", "Take the SDK's reports", Stored, Envelope),
    Operation("listRuns", f"GET {_RUNS}", "A cron's runs, newest first", RunList, query=RunQuery),
    Operation("forgetCron", "DELETE /api/v1/crons/{name}", "Forget a retired cron", Forgotten),
    Operation(
        "reportScheduler",
        "POST /api/v1/schedulers",
        "Take a scheduler's entries and news",
        SchedulerReply,
        SchedulerReport,
    ),
    Operation(
        "forgetScheduler",
        "DELETE /api/v1/schedulers/{name}",
        "Forget a retired scheduler",
        Forgotten,
    ),
    Operation("startRun", f"POST {_RUNS}", "Start a run", Terms, Start),
    Operation("beatRun", f"POST {_RUNS}/{{id}}/beat", "Take a heartbeat", Orders, Beat),
    Operation("finishRun", f"POST {_RUNS}/{{id}}/finish", "End a run", ShownRun, Finish),
    Operation(
        "listIncidents",
        "GET /api/v1/incidents",
        "Incidents, newest first",
        IncidentPage,
        query=IncidentQuery,
    ),
    Operation("getIncident", f"GET {_INCIDENT}", "An incident in full", IncidentDetail),
    Operation("acknowledge", f"POST {_INCIDENT}/ack", "Acknowledge it", IncidentDetail, AckRequest),
    Operation(
        "unacknowledge", f"DELETE {_INCIDENT}/ack", "End its acknowledgement", IncidentDetail
    ),
    Operation(
        "accept", f"POST {_INCIDENT}/accept", "Accept it as normal", AcceptedIncident, AcceptRequest
    ),
    Operation(
        "silenceOne", f"POST {_INCIDENT}/silence", "Silence its target", Silence, SilenceRequest
    ),
    Operation("listSilences", "GET /api/v1/silences", "Silences not yet over", SilenceList),
    Operation("silence", "POST /api/v1/silences", "Silence a glob", Silence, SilenceRequest),
    Operation("endSilence", "DELETE /api/v1/silences/{id}", "End a silence", Silence),
    Operation(
        "getCalibration",
        "GET /api/v1/calibration",
        "Limits suggested by history, and a replay of it",
        Calibration,
        query=CalibrationQuery,
    ),
    Operation("renewDrill", f"PUT {_DRILL}", "Begin or renew a drill", DrillTerms, DrillRequest),
    Operation("getDrill", f"GET {_DRILL}", "The round whose jobs are to act", DrillRound),
    Operation("endDrill", f"DELETE {_DRILL}", "End a drill", DrillRound),
    Operation(
        "checkQueue",
        "GET /health/queues/{source}/{queue}",
        "One queue's verdict",
        QueueStatus,
        is_check=True,
    ),
    Operation(
        "checkCron", "GET /health/crons/{name}", "One cron's verdict", CronStatus, is_check=True
    ),
    Operation(
        "checkScheduler",
        "GET /health/schedulers/{name}",
        "One scheduler's verdict",
        SchedulerStatus,
        is_check=True,
    ),
    Operation("checkHeadway", "GET /healthz", "Headway's own health", OwnHealth, is_check=True),
    Operation("getMetrics", "GET /metrics", "Metrics for Prometheus", str),
    Operation("ping", "GET /ping/{path}", "A ping of the Healthchecks protocol", str),
    Operation("pingWithOutput", "POST /ping/{path}", "The same, with output to keep", str, str),
    Operation("getOpenApi", "GET /api/v1/openapi.json", "This document", dict[str, Any]),
]
