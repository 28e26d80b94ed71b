"""What RQ's clients agree on and Redis does not record."""

from typing import Literal

from headway.sources.redis.link import WritableRedisSettings


class RqSettings(WritableRedisSettings, frozen=True, kw_only=True):
    serializer: Literal["pickle", "json"] = "pickle"

    @property
    def namespace(self) -> str:
        return self.prefix.removesuffix(":") or "rq"
