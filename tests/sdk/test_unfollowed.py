import pytest

from headway.sdk import frameworks


@pytest.mark.parametrize("version", ["5.3.0", "5.10.1", "5.7.0rc1"])
def test_known_releases(version):
    assert frameworks.unknown_release("Celery", version) is None


@pytest.mark.parametrize("version", ["4.4.7", "5.2.7", "6.0.0a1", "unknown"])
def test_other_releases_are_named(version):
    reason = frameworks.unknown_release("Celery", version)
    assert reason == f"it knows Celery 5.3 to 5.x, and this is {version}"


def test_a_hook_that_breaks_is_reported(run, collector):
    run("""
        import logging
        from headway.sdk.guard import harmless
        logging.disable()
        harmless(lambda: {}["renamed"])()
        with headway.job("mail"):
            pass
    """)
    assert "unexpected KeyError" in collector.reports[-1].unfollowed
