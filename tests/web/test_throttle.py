import pytest

from headway.web.throttle import FREE_GUESSES, LONGEST_WAIT_S, Throttle

TOKEN = "admin-Zq81x"
GUESSER, NEIGHBOUR, STRANGER = ("192.0.2.1", 1001), ("192.0.2.1", 1002), ("192.0.2.2", 1001)


@pytest.fixture
def throttle():
    """After the guesser's free guesses, at the time 100."""
    made = Throttle()
    for _ in range(FREE_GUESSES):
        assert (made.delay(GUESSER, 100), made.count_wrong(GUESSER, 100)) == (0, False)
    return made


def test_guesses_take_turns_but_no_token_waits_long(throttle):
    delays = [throttle.delay(GUESSER, 100) for _ in range(1000)]
    assert delays[:3] == pytest.approx([0.1, 0.2, 0.3])
    assert throttle.delay(NEIGHBOUR, 100) == max(delays) == LONGEST_WAIT_S
    assert throttle.delay(STRANGER, 100) == 0


def test_a_connection_with_a_right_token_waits_once(throttle):
    throttle.count_right(NEIGHBOUR, 100)
    assert throttle.delay(NEIGHBOUR, 101) == 0
    throttle.count_wrong(NEIGHBOUR, 101)
    assert throttle.delay(NEIGHBOUR, 101) > 0


def test_any_number_of_guesses_is_forgiven_in_minutes(throttle):
    assert all(throttle.count_wrong(GUESSER, 100) for _ in range(1000))
    assert (throttle.delay(GUESSER, 130) > 0, throttle.delay(GUESSER, 220)) == (True, 0)


@pytest.mark.slow
def test_wrong_tokens_get_429_and_the_right_one_still_passes(new_stage):
    stage = new_stage(token=TOKEN)

    def ask(token, **headers):
        return stage.get("/api/v1/status", Authorization=f"Bearer {token}", **headers)

    replies = [ask("wrong") for _ in range(2 * FREE_GUESSES)]
    assert [reply.status for reply in replies[:FREE_GUESSES]] == [401] * FREE_GUESSES
    assert (replies[-1].status, replies[-1].headers["Retry-After"]) == (429, "6")
    assert stage.submit("/login", {"token": "wrong"}).status == 429
    assert ask("wrong", X_Forwarded_For="192.0.2.7").status == 401
    assert (ask(TOKEN).status, stage.submit("/login", {"token": TOKEN}).status) == (200, 303)
