"""A message in words: the delay first, then the cause, the evidence, the advice and a link."""

from headway.model.alerts import Message
from headway.model.durations import say_duration


def title(message: Message) -> str:
    """Such as "shop/mail and 2 more: critical"."""
    more = f" and {len(message.targets) - 1} more" if len(message.targets) > 1 else ""
    state = "resolved" if message.event == "resolved" else message.status
    still = "still " if message.reminder else ""
    return one_line(f"{'[drill] ' * message.drill}{message.target}{more}: {still}{state}")


def headline(message: Message) -> str:
    return f"{title(message)}. {one_line(message.summary)}"


def body(message: Message) -> str:
    subject = f" ({message.subject})" if message.subject else ""
    figures = (_figure(key, value) for key, value in message.evidence.items())
    parts = {
        "Cause was" if message.event == "resolved" else "Cause": message.cause + subject,
        "Queues": ", ".join(message.targets) if len(message.targets) > 1 else "",
        "Evidence": "; ".join(figures),
        "Advice": message.advice,
    }
    # Each part is cut by itself, so that a long error cannot push out the advice.
    lines = [f"{name}: {cut(one_line(text), 600)}" for name, text in parts.items() if text]
    return "\n".join([cut(one_line(message.summary), 1000), "", *lines])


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
