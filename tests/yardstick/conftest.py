from tests.alerts.conftest import bench, receiver, receivers, store

__all__ = ["bench", "receiver", "receivers", "store"]
