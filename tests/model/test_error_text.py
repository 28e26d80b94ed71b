import re

import pytest

from headway.model.error_text import error_kind, service_named_in, without_values

# What stands between « and » is a job's data.
MESSAGES = [
    "Cannot send to «ann.lee+shop@example.com»: mailbox full",
    "SMTPRecipientsRefused: {'«ann@example.com»': (550, b'«no such user»')}",
    "ValueError: invalid literal for int() with base 10: '«Ann O'Lee»'",
    "invalid user '«ann»': can't log in, and doesn't exist",
    "Duplicate entry '«ann»' for key 'users.login'",
    'violates unique constraint "users_pkey": Key (name, city)=(«Ann, Brno») already exists',
    "Failing row contains («1, Ann, null).»",
    'Rejected: {"message": "no route to «+420 777 123 456»", "name": "«Ann»", "code": 5}',
    'The payload "«Dear Ann, your results are»',
    "Card «4242 4242 4242 4242» was declined on 2027-01-02 03:04:05",
    "404 for https://api.example.com:443/users/«ann%40example.com»?name=«Ann»&page=«2»",
    "ValueError('bad row for «ann@example.com»')",
    "KeyError: '«ann@example.com»'",
    "ValidationError: \u201c«Ann O\u2019Lee»\u201d is not a valid UUID",
    "Fehler: \u201e«Ann»\u201c fehlt",
    "SQLSTATE[23000]: duplicate (Connection: mysql, SQL: «insert into users values (Ann))»",
    "KeyError: 'email'",
    "AttributeError: 'NoneType' object has no attribute 'email'",
    "Cannot read properties of undefined (reading 'email')",
    "HTTPSConnectionPool(host='api.example.com', port=443): Read timed out",
    "connect ECONNREFUSED 192.168.100.200:6379",
    "cannot connect to amqp://app@mq.example.com:5672",
    'connection to server at "db.example.com" (10.0.0.7), port 5432 failed',
    "ConnectionError: ('Connection aborted.', RemoteDisconnected('Remote end closed connection'))",
]


@pytest.mark.parametrize("marked", MESSAGES)
def test_a_message_loses_its_values_and_still_tells_the_same(marked):
    whole = re.sub("[«»]", "", marked)
    kept = without_values(whole)
    assert kept == re.sub("«.*?»", "***", marked)
    assert error_kind(whole).startswith(error_kind(kept))
    assert service_named_in(kept) == service_named_in(whole)


def test_odd_text_ends_in_time():
    assert without_values("'" + "\\" * 200 + "\nx") == "'***"
    assert without_values("Error('" * 2000).count("Error") == 4
    assert service_named_in("connect " + "a." * 1000) is None
