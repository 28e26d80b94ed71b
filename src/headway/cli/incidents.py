"""headway incidents list, show, ack, unack, accept, silence, silences and unsilence"""

import getpass
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlencode

import click

from headway.cli.options import json_flag, server_url
from headway.cli.output import local_time, print_json, print_table
from headway.model.acceptance import AcceptedIncident
from headway.model.durations import say_duration
from headway.model.incidents import (
    Delivery,
    Incident,
    IncidentDetail,
    IncidentPage,
    Silence,
    SilenceList,
)
from headway.model.settings import UnusableInput
from headway.model.wording import counted, printable
from headway.plumbing.remote import call

SHOWN = 10
_WITHHELD = {
    "drill": "not sent",
    "default_limits": "only shown",
    "observe": "would have alerted",
}

_reason = click.option("--reason", metavar="TEXT", help="A note to record with it.")


@click.group("incidents")
def command() -> None:
    """Show, acknowledge, accept and silence incidents."""


@command.command("list")
@click.option("--open", "only_open", is_flag=True, help="Leave out those that are resolved.")
@click.option("--target", metavar="ID", help="A queue id, or cron/NAME.")
@click.option("--search", "-q", "words", metavar="TEXT", help="Words that must all be in it.")
@click.option(
    "--since",
    metavar="TIME",
    help='Only those that were open after this time, such as "2027-01-09".',
)
@click.option("--until", metavar="TIME", help="Only those that were open before this time.")
@click.option("--limit", "-n", type=click.IntRange(1, 1000), default=20, show_default=True)
@server_url
@json_flag
def list_incidents(
    only_open: bool,
    target: str | None,
    words: str | None,
    since: str | None,
    until: str | None,
    limit: int,
    server: str | None,
    as_json: bool,
) -> None:
    """Show incidents, newest first."""
    wanted = {
        "state": "open" if only_open else None,
        "target": target,
        "q": words,
        "since": since and _instant("--since", since),
        "until": until and _instant("--until", until),
        "limit": limit,
    }
    query = urlencode({key: value for key, value in wanted.items() if value}, errors="replace")
    page = call(server, "GET", f"incidents?{query}", IncidentPage)
    if as_json:
        print_json(page)
    elif not page.incidents:
        click.echo("No incidents.")
    else:
        rows = list(map(_incident_row, page.incidents))
        print_table(["ID", "TARGET", "STATE", "STATUS", "CAUSE", "OPENED", "LASTED", "NOTES"], rows)
        if page.next_before:
            click.echo("There are older ones; raise --limit to see them.")


@command.command("show")
@click.argument("id", type=click.IntRange(1))
@server_url
@json_flag
def show(id: int, server: str | None, as_json: bool) -> None:
    """Show an incident, its timeline and its messages."""
    incident = call(server, "GET", f"incidents/{id}", IncidentDetail)
    if as_json:
        print_json(incident)
        return
    state = f"{incident.status} for" if incident.state == "open" else "resolved after"
    title = f"Incident {id}, {incident.target}: {state} {_lasted(incident)} ({incident.cause})."
    lines = (title, incident.summary, incident.advice, *_facts(incident), _notes(incident))
    for line in filter(None, lines):
        click.echo(printable(line))
    click.echo()
    rows = [[local_time(e.at), e.kind, e.status, e.cause, e.text] for e in incident.timeline]
    print_table(["TIME", "EVENT", "STATUS", "CAUSE", "DETAILS"], rows)
    if incident.deliveries:
        click.echo()
        print_table(
            ["TIME", "CHANNEL", "MESSAGE", "STATE", "TRIES", "DETAILS"],
            list(map(_delivery_row, incident.deliveries)),
        )


@command.command("ack")
@click.argument("id", type=click.IntRange(1))
@click.option("--for", "duration", metavar="DURATION", help="Remind again after this long.")
@_reason
@server_url
def acknowledge(id: int, duration: str | None, reason: str | None, server: str | None) -> None:
    """Say that somebody is on it: no more reminders, unless it worsens or its cause changes."""
    body = {"for": duration, "reason": reason, "by": _user()}
    incident = call(server, "POST", f"incidents/{id}/ack", Incident, body)
    until = (
        f" until {local_time(incident.acknowledged_until)}" if incident.acknowledged_until else ""
    )
    click.echo(f"Acknowledged incident {id} ({printable(incident.target)}){until}.")


@command.command("unack")
@click.argument("id", type=click.IntRange(1))
@server_url
def unacknowledge(id: int, server: str | None) -> None:
    """End an acknowledgement. Its channels are reminded of the incident at once."""
    incident = call(server, "DELETE", f"incidents/{id}/ack", Incident)
    state = "is not acknowledged" if incident.state == "open" else "is resolved already"
    click.echo(f"Incident {id} ({printable(incident.target)}) {state}.")


@command.command("accept")
@click.argument("id", type=click.IntRange(1))
@_reason
@server_url
def accept(id: int, reason: str | None, server: str | None) -> None:
    """Say that this is normal: the queue's baseline learns it. It cannot be undone."""
    body = {"reason": reason, "by": _user()}
    incident = call(server, "POST", f"incidents/{id}/accept", AcceptedIncident, body)
    click.echo(f"Accepted incident {id} ({printable(incident.target)}) as normal.")
    click.echo(printable(incident.effect))
    if incident.state == "open":
        click.echo("The incident resolves as soon as nothing else is wrong.")


@command.command("silence")
@click.argument("what", metavar="ID|GLOB")
@click.option("--for", "duration", metavar="DURATION", default="1h", show_default=True)
@click.option("--from", "start", metavar="TIME", help='Start later, as in "2027-01-09 22:00".')
@_reason
@server_url
def silence(
    what: str, duration: str, start: str | None, reason: str | None, server: str | None
) -> None:
    """Stop alerts for a while, for an incident's queue or cron, or for all that fit a glob."""
    body = {
        "for": duration,
        "starts_at": start and _instant("--from", start),
        "reason": reason,
        "by": _user(),
    }
    if what.isascii() and what.isdigit():
        made = call(server, "POST", f"incidents/{what}/silence", Silence, body)
    else:
        made = call(server, "POST", "silences", Silence, body | {"target": what})
    since = f" from {local_time(made.starts_at)}" if start else ""
    click.echo(f"Silenced {printable(made.target)}{since} until {local_time(made.ends_at)}.")
    if made.warning:
        click.echo(f"headway: {printable(made.warning)}", err=True)
    click.echo(f"To end it sooner: headway incidents unsilence {made.id}")


@command.command("silences")
@server_url
@json_flag
def list_silences(server: str | None, as_json: bool) -> None:
    """Show the silences in force, and those to come."""
    found = call(server, "GET", "silences", SilenceList)
    if as_json:
        print_json(found)
    elif not found.silences:
        click.echo("No silences.")
    else:
        rows = [
            [
                s.id,
                s.target,
                s.matches,
                local_time(s.starts_at),
                local_time(s.ends_at),
                s.by,
                s.reason,
            ]
            for s in found.silences
        ]
        print_table(["ID", "TARGET", "FITS", "FROM", "UNTIL", "BY", "REASON"], rows)


@command.command("unsilence")
@click.argument("id", type=click.IntRange(1), metavar="SILENCE_ID")
@server_url
def unsilence(id: int, server: str | None) -> None:
    """End a silence. What is still open alerts at once."""
    ended = call(server, "DELETE", f"silences/{id}", Silence)
    click.echo(f"Ended the silence of {printable(ended.target)}.")


def _user() -> str | None:
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def _instant(option: str, text: str) -> str:
    """A time with no zone is local."""
    try:
        return datetime.fromisoformat(text).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise UnusableInput(f'{option}: {text[:40]!r} is not like "2027-01-09 22:00"') from None


def _lasted(incident: Incident) -> str:
    lasted = (incident.resolved_at or datetime.now(UTC)) - incident.opened_at
    return say_duration(max(0.0, lasted.total_seconds()))


def _facts(incident: IncidentDetail) -> Iterator[str]:
    if incident.as_of and incident.evidence:
        yield f"These figures are from {local_time(incident.as_of)}."
    if incident.runbook:
        yield f"Runbook: {incident.runbook}"
    if incident.labels:
        yield "Labels: " + ", ".join(f"{name}={value}" for name, value in incident.labels.items())
    if others := [each.target for each in incident.sent_with]:
        more = f" and {len(others) - SHOWN:,} more" if len(others) > SHOWN else ""
        yield f"Sent together with {', '.join(others[:SHOWN])}{more}."


def _notes(incident: Incident) -> str:
    return "; ".join(_each_note(incident))


def _each_note(incident: Incident) -> Iterator[str]:
    if incident.failed_deliveries:
        yield f"{counted(incident.failed_deliveries, 'message')} not delivered"
    if incident.pending_deliveries:
        yield f"{counted(incident.pending_deliveries, 'message')} not delivered yet"
    if incident.acknowledged_at:
        yield "acknowledged" + (f" by {by}" if (by := incident.acknowledged_by) else "")
    if incident.accepted_at:
        yield "accepted as normal"
    if incident.silenced_until:
        yield f"silenced until {local_time(incident.silenced_until)}"
    if incident.drill:
        yield "a drill"
    if words := _WITHHELD.get(incident.withheld or ""):
        yield "no longer sent" if incident.sent_deliveries else words


def _incident_row(incident: Incident) -> list[object]:
    what = incident.id, incident.target, incident.state, incident.status, incident.cause
    return [*what, local_time(incident.opened_at), _lasted(incident), _notes(incident)]


def _delivery_row(sent: Delivery) -> list[object]:
    is_waiting = sent.error and sent.next_attempt_at and sent.next_attempt_at > sent.created_at
    retry = f"; next try {local_time(sent.next_attempt_at)}" if is_waiting else ""
    details = sent.error and sent.error + retry
    return [
        local_time(sent.created_at),
        sent.channel,
        "reminder" if sent.reminder else sent.event,
        sent.state,
        sent.attempts,
        details,
    ]
