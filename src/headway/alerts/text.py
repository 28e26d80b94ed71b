"""A message in words: the delay first, then the cause, the evidence, the advice and a link."""

from headway.model.alerts import Message
from headway.model.durations import say_duration

LISTED = 10


def title(message: Message) -> str:
    """Such as "shop/mail and 2 more: critical"."""
    more = f" and {len(message.targets) - 1:,} more" if len(message.targets) > 1 else ""
    about = "Summary of alerts" if message.is_summary else message.target + more
    state = "resolved" if message.event == "resolved" else message.status
    still = "still " if message.reminder else ""
    return one_line(f"{'[drill] ' * message.drill}{about}: {still}{state}")


def headline(message: Message) -> str:
    return f"{title(message)}. {one_line(message.summary)}"


def body(message: Message) -> str:
    runbook = [f"Runbook: {message.runbook}"] if message.runbook else []
    return "\n".join([cut(one_line(message.summary), 1000), "", *details(message), *runbook])


def details(message: Message) -> list[str]:
    """The lines under the summary. There is at least one."""
    if message.incidents:
        return _briefs(message)
    subject = f" ({message.subject})" if message.subject else ""
    figures = (_figure(key, value) for key, value in message.evidence.items())
    cause = "" if message.is_summary else message.cause + subject
    is_listed = message.is_summary or len(message.targets) > 1
    parts = {
        "Cause was" if message.event == "resolved" else "Cause": cause,
        "Affected": ", ".join(message.targets) if is_listed else "",
        "Evidence": "; ".join(figures),
        "Advice": message.advice,
        "Labels": ", ".join(f"{name}={value}" for name, value in message.labels.items()),
    }
    # Each part is cut by itself, so that a long error cannot push out the advice.
    return [f"{name}: {cut(one_line(text), 600)}" for name, text in parts.items() if text]


def _briefs(message: Message) -> list[str]:
    shown = message.incidents[:LISTED]
    lines = [
        one_line(
            f"{each.target}, {'over already' if each.resolved else each.status}: {each.summary}"
        )
        for each in shown
    ]
    if more := len(message.targets) - len(shown):
        lines.append(f"The incident's page lists these and {more:,} more.")
    return lines


def one_line(text: str) -> str:
    """Names and errors must not be able to start a line, or a header, of their own."""
    return "".join(c if c.isprintable() else " " for c in text)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _figure(key: str, value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(value[-3:])
    elif key.endswith("_s") and isinstance(value, int | float):
        key, value = key[:-2], say_duration(value)
    return f"{key.replace('_', ' ')} {value}"
