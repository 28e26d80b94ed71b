"""The words that people use for a jobs table, its columns and its states.

Patterns are searched for in a name as `plain` spells it.
"""

import re
import unicodedata
from functools import lru_cache

# Tables, by the last word of their name.
JOBS = r"jobs?|tasks?|queues?|outbox(es)?|work|tareas?|taches?|tarefas?|trabajos?|filas?|colas?"
ITEMS = (
    r"items?|entry|entries|records?|messages?|events?|requests?|units?|actions?|table|tbl|v?\d+|new"
)
DELIVERIES = (
    r"deliver(y|ies)|webhooks?|e?mails?|sms|notifications?|messages?|events?|exports?|imports?"
    r"|commands?|sends?|outgoing|outbound|inbox|spool|pending|dispatch(es)?|renders?|async|background"
)
RECORDS = (
    r"logs?|history|histories|archives?d?|attempts?|results?|batch(es)?|process(es)?|workers?"
    r"|locks?|backup|bak|old|copy|audits?|stats|definitions?|templates?|schedules?|configs?|errors?"
)
COPIES = r"failed|dead|dlq|archived?|completed|finished|old|backup|tmp"
"""Anywhere in the name."""

# Columns that say that rows are a business's records, and how strongly.
NOT_JOBS = {
    r"password|passwd|(^| )otp|token hash": 5,
    r"(^| )title$|^(first ?name|last ?name|company|salary|location|address)": 2,
    r"assignee|assigned to": 2,
    r"(^| )(price|amount|total|score|grade|quantity)$|^(price|amount)|currency|due ?date": 2,
    r"description$|^(notes?|project id|customer id|patient id|code)$|cron|interval": 1,
}

# Times. A column has the first role that fits, and of a role's patterns the earlier wins.
TIMES = {
    "updated_at": (r"updat|modif|chang|geaendert|geandert|actualiz|atualiz|mis a jour",),
    "ignored": (
        r"beat|deleted|first |last (succ|fail|seen)|^ttl|^timeout|^expires|^expiry"
        r"|deadline|repeat",
    ),
    "lease": (r"(lock|lease|claim|reserv|invisib).*(until|till|expir|timeout|end)",),
    "dropped_at": (r"cancel|abort|expired|revoked|skipped",),
    "failed_at": (r"fail|dead|discard|errored|gave up|abandon",),
    "run_at": (
        r"next|retry|run ?(at|after|on|time)|not ?before",
        r"schedul|avail|visib|(^| )(due|eta|vt|ready|after|wake)|delay|geplant|faellig|programad"
        r"|agendad"
        r"|(execute|execution|process|perform|send|deliver|publish|fire) ?(at|on|time|date)",
    ),
    "started_at": (
        r"start|began|begin|gestartet|inici|debut|demarr",
        r"lock|claim|reserv|pick|taken|leased|acquir|fetch|dequeu|processing|running|attempt|tried",
    ),
    "finished_at": (
        r"finish|complet|(^| )(done|end|ended)( |$)|endtime|enddate|finaliz|beendet|erledigt|termin"
        r"|conclu|abgeschlossen|(^| )fin( |$)",
        r"processed|(^| )sent|delivered|published|dispatched|succe|handled|executed|performed"
        r"|relayed|acked|consumed|verarbeitet|gesendet|procesad|processad|enviad|traite|envoye"
        r"|publicad|delivery (time|date)",
    ),
    "enqueued_at": (
        r"queued|enqueue|queue (time|date)",
        r"creat|insert|erstellt|angelegt|cread|creaci|criad|criac|(^| )cree|ctime",
        r"added|(^| )add |submit|receiv|request|occur|pushed|timestamp|^(ts|time|date|at)$",
    ),
}
TIME_NAME = (
    r"(^| )(at|on|until|after|before|date|ts|timestamp|utc|gmt|epoch|unix|am|en|em|le)( ms)?$"
    r"|(?<!processing)(?<!execution)(?<!run) time$|^(date|ts|dt) |(ed|run|able)(at|on)$|^[a-z]+ed$"
)
"""For a number or a text with no values to go by."""

STATUS = (
    r"^((job|task|queue|current|process(ing)?|delivery|send|execution) ?)?"
    r"(status|state)( ?(name|code|id))?$",
    r"^(?!http|resp|prev|last|old).*(status|state)$|^(stage|phase|stat|sts|zustand|estado|estatus"
    r"|statut|etat|stato|situacao|stav)$",
)
ATTEMPTS = (
    r"^((num|n|no|nb|number)( of)? ?)?(attempts?|tries)( ?(count|cnt|made|number|num|no))?$",
    r"^(?!max|.* (max|limit|left|remaining|delay|interval|at|after|id|sec|seconds|ms)$)"
    r".*(attempt|tries|retry|retried|(^| )try|failures"
    r"|(fail|failure|error|read|delivery|run) ?(count|cnt|ct)|versuche|intentos|tentativ|essais)",
)
MAX_ATTEMPTS = (r"^max.*(attempt|tries|retry)|(attempts?|tries|retry) (limit|max)$",)
QUEUE = (r"^(job ?|task ?)?queue( ?name)?$", r"^(channel|tube|lane|cola|fila|warteschlange)$")
ERROR = (
    r"^(last ?)?(error|exception|err)( ?(message|msg|text))?$",
    r"^(?!.*(count|code|at)$).*(error|exception|(fail|failure) ?(reason|message)|fehler|erreur)"
    r"|^erro$|exc info|traceback",
)
TASK = (
    r"^(job|task|worker|func|function|class|handler) ?(name|class|type|path|identifier|kind)$",
    r"^(task|kind|handler|func|function|hook|action|command|method|operation|job code)$"
    r"|^(event|message|command|action) ?(type|name)$",
    r"^(type|typ|tipo|topic|job|name)$",
)
ID = (r"^id$", r"^(job|task) ?id$", r"^uuid$")
OWNER = (r"(lock|claim|reserv|pick|lease|taken|process).*(by|owner|holder|token)$|^worker( ?id)?$",)
PAYLOAD = (r"payload|^(args|arguments|kwargs|params|parameters|data|body|message|input|job data)",)

# Columns that are true or false.
FLAGS = {
    "dead": r"^(is |has )?(failed|dead)$",
    "dropped": r"^(is )?cancell?ed$",
    "done": r"^(is ?|was )?(done|processed|sent|completed?|finished|published|delivered|dispatched"
    r"|handled|executed|erledigt|procesado|processado|enviado|traite)$",
    "running": r"^(is ?)?(locked|running|picked|processing|claimed|in progress)$",
}

SUCCESS_FLAG = r"^(is ?|was )?(success|successful|succeeded|ok)$"

USUAL_STATES = {
    "pending": "pending queued enqueued waiting ready new todo available created scheduled",
    "running": "running processing in_progress started active executing doing working",
    "retrying": "retrying retry retryable",
    "done": "done completed complete succeeded success successful finished processed sent",
    "dead": "dead failed error errored discarded",
    "dropped": "cancelled canceled expired",
}
"""A source is ready for these while no row is in the state."""
STATES = {
    "pending": "queue "
    "unsent unprocessed notstarted inqueue submitted requested received init initial "
    "wait delayed toprocess tosend offen neu wartend ausstehend pendiente encola nuevo pendente "
    "aguardando enattente nouveau",
    "running": "inprocess inflight claimed locked reserved leased picked taken assigned sending "
    "publishing busy laeuft lauft inbearbeitung procesando enproceso processando encours",
    "retrying": "backoff awaitingretry waitingretry retrypending pendingretry retryscheduled",
    "done": "ok delivered published dispatched handled acked succeed executed erledigt fertig "
    "abgeschlossen gesendet completado terminado procesado enviado concluido processado termine "
    "traite envoye",
    "dead": "fail failure deadletter deadlettered dlq abandoned exhausted gaveup crashed poison "
    "poisoned permanentlyfailed failedpermanently timeout timedout fehler fehlgeschlagen fallido "
    "erro falha falhou erreur echec echoue",
    "dropped": "aborted revoked dropped abgebrochen storniert cancelado annule",
}
FINAL = r"dead|dlq|discarded|abandoned|exhausted|gaveup|permanent|poison"
"""Beside one of these, a job that has failed will be tried again."""
HELD = r"hold|held|paused|draft|blocked|suspend|approv|review|deferred|skip|archiv|deleted|disabled"
MACHINE_STATES = r"(en)?queued|running|executing|retry\w*|dead\w*|dlq|claimed|leased|inflight"
"""Orders and invoices are not in these."""


@lru_cache(4096)
def plain(name: str) -> str:
    """In lower case, with spaces between its words and no accents: "last error" for lastError."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", bare)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def state_meant_by(value: object) -> str | None:
    word = re.sub(r"^(job|task|status|state) ", "", plain(str(value))).replace(" ", "")
    for states in (USUAL_STATES, STATES):
        for state, words in states.items():
            if word in words.replace("_", "").split():
                return state
    return None
