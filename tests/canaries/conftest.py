from tests.fleets.conftest import fleet, sdk, system, watching

__all__ = ["fleet", "sdk", "system", "watching"]
