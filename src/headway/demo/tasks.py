"""The shop's tasks."""

from typing import NamedTuple


class Task(NamedTuple):
    name: str
    queue: str
    share: float
    """Of its queue's jobs on an ordinary day."""
    seconds: float


NEWSLETTER = Task("mail.send_newsletter", "mail", 0.0, 0.2)
RECEIPT = Task("mail.send_receipt", "mail", 0.55, 0.17)
INVOICE = Task("mail.send_invoice", "mail", 0.25, 0.34)
CHARGE = Task("billing.charge_card", "billing", 1.0, 0.03)
EXPORT = Task("exports.sales_report", "exports", 1.0, 600)

TASKS = {
    task.name: task
    for task in (
        NEWSLETTER,
        RECEIPT,
        INVOICE,
        Task("mail.reset_password", "mail", 0.2, 0.08),
        Task("sms.send_code", "sms", 0.7, 0.04),
        Task("sms.send_tracking_link", "sms", 0.3, 0.07),
        Task("reports.stock_levels", "reports", 1.0, 1.5),
        CHARGE,
        EXPORT,
    )
}


def tasks_of(queue: str) -> list[Task]:
    return [task for task in TASKS.values() if task.queue == queue and task.share]
