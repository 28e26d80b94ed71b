"""Samples, reports and verdicts are kept many to a row, and compressed."""

import zlib
from itertools import groupby

import sqlalchemy as sa
from alembic import op
from msgspec import Raw, msgpack

revision = "0014"
down_revision = "0013"

_CHUNK_S = {0: 600, 60: 3600, 300: 21600, 1800: 86400}


def _compress(value: object) -> bytes:
    return zlib.compress(msgpack.encode(value), 3)


def upgrade() -> None:
    db = op.get_bind()
    op.create_table(
        "sample_batches",
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, primary_key=True),
        sa.Column("first_key", sa.Integer, primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    chunks = op.create_table(
        "sample_chunks",
        sa.Column("queue", sa.Integer, primary_key=True),
        sa.Column("step", sa.Integer, primary_key=True),
        sa.Column("last_at", sa.Double, primary_key=True),
        sa.Column("first_at", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    old = sa.text("SELECT step, at, body FROM samples WHERE queue = :key ORDER BY step, at")
    for key in db.scalars(sa.text("SELECT key FROM queues")).all():
        samples = db.execute(old, {"key": key}).all()
        rows = []
        for (step, _), group in groupby(samples, lambda s: (s.step, s.at // _CHUNK_S[s.step])):
            part = list(group)
            body = _compress([Raw(bytes(sample.body)) for sample in part])
            span = {"first_at": part[0].at, "last_at": part[-1].at}
            rows.append({"queue": key, "step": step, "body": body, **span})
        if rows:
            db.execute(chunks.insert(), rows)
    op.drop_table("samples")

    batches = op.create_table(
        "report_batches",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    for row in db.execute(sa.text("SELECT * FROM reports ORDER BY process, seq")).all():
        received = {"received_at": row.received_at, "sent_at": row.sent_at}
        body = _compress([{"report": Raw(bytes(row.body)), **received}])
        db.execute(batches.insert(), {"body": body})
    op.drop_table("reports")

    for table, key in (("verdicts", "source"), ("unused_tallies", "id")):
        update = sa.text(f"UPDATE {table} SET body = :body WHERE {key} = :key")
        for value, body in db.execute(sa.text(f"SELECT {key}, body FROM {table}")).all():
            db.execute(update, {"key": value, "body": zlib.compress(body)})
