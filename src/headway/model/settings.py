"""The base of every table of settings."""

from collections.abc import Iterator

from msgspec import Struct


class Settings(Struct, frozen=True, kw_only=True):
    """A table of the config file. Field types say what each key accepts."""

    def problems(self) -> Iterator[tuple[str, str]]:
        """Yield (key, what is wrong) for faults that the types alone cannot show."""
        yield from ()


class UnusableInput(Exception):
    """Input that Headway refuses. Each argument is a whole message for the user."""

    def __str__(self) -> str:
        return "\n".join(self.args)
