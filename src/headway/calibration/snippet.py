"""The suggestions as TOML for the end of a config.

Each limit is a table of its own, such as [queues."shop/mail".wait]. TOML lets that follow the
[queues."shop/mail"] that `headway init` wrote, where the same header twice would be an error.
"""

from collections.abc import Iterable, Iterator

from headway.calibration.report import CronCalibration, QueueCalibration
from headway.config.load import Config
from headway.config.write import toml_key
from headway.model.durations import write_duration

_CRITICAL = {
    "yours": "yours, unchanged",
    "guess": "a GUESS: set it to where people begin to suffer",
}


def snippet(
    config: Config, queues: Iterable[QueueCalibration], crons: Iterable[CronCalibration] = ()
) -> str:
    tables = [table for queue in queues for table in _of_queue(config, queue)]
    tables += [_of_cron(config, cron) for cron in crons if cron.suggested]
    return "\n".join(tables)


def _of_queue(config: Config, queue: QueueCalibration) -> Iterator[str]:
    for name, limit in queue.suggested.items():
        exists = getattr(config.queues.get(queue.id), name, None)
        yield (
            (f"# Your config sets this {name} already: replace it.\n" if exists else "")
            + f"[queues.{_key(queue.id)}.{name}]\n"
            f'warn = "{write_duration(limit.warn_s)}"\n'
            f'critical = "{write_duration(limit.critical_s)}"  # {_CRITICAL[limit.critical_is]}\n'
        )


def _of_cron(config: Config, cron: CronCalibration) -> str:
    exists = cron.name in config.crons
    lines = ["# Your config has this table already: set these keys in it."] if exists else []
    lines.append(f"[crons.{_key(cron.name)}]")
    for key, seconds in cron.suggested.items():
        lines.append(f'{key.removesuffix("_s")} = "{write_duration(seconds)}"')
    return "\n".join(lines) + "\n"


def _key(name: str) -> str:
    """What a terminal would obey or hide is escaped, in TOML's own way."""
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in toml_key(name))
