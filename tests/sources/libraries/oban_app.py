"""The real Oban for Python, which shares its table with Elixir's: python oban_app.py URL STEP"""

import asyncio
import sys

from oban import Oban, schema, worker
from psycopg_pool import AsyncConnectionPool


@worker(queue="mail")
class Mail:
    async def process(self, job):
        if job.args["outcome"] == "hang":
            await asyncio.sleep(600)
        if job.args["outcome"] == "fail":
            raise ValueError("secret-argument")

    def backoff(self, job):
        return 3600


async def main(url, step):
    async with AsyncConnectionPool(url, open=False) as pool:
        oban = Oban(pool=pool, queues={"mail": 1})

        async def ids(*states):
            async with pool.connection() as db:
                query = "SELECT id FROM oban_jobs WHERE state::text = ANY(%s)"
                return [row[0] async for row in await db.execute(query, [list(states)])]

        if step == "fill":
            await schema.install(pool)
            await Mail.enqueue({"outcome": "fail"}, max_attempts=1)
            await Mail.enqueue({"outcome": "fail"})
            await Mail.enqueue({"outcome": "pass"})
            await Mail.enqueue({"outcome": "pass"}, schedule_in=3600)
        elif step == "hang":
            await Mail.enqueue({"outcome": "hang"})
        elif step == "cancel":
            await oban.cancel_many_jobs(await ids("scheduled"))
        else:
            async with oban:
                while await ids("available", "executing"):
                    await asyncio.sleep(0.1)


asyncio.run(main(*sys.argv[1:]))
