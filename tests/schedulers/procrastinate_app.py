"""A Procrastinate worker with periodic tasks. A sixth field of its cron is the second."""

import asyncio
import sys

import procrastinate

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=sys.argv[1]))


@app.periodic(cron="* * * * * */2")
@app.task(name="tick", queue="mail")
async def tick(timestamp):
    pass


@app.periodic(cron="*/5 * * * *", periodic_id="eu")
@app.task(name="fails", queue="mail", retry=1)
async def fails(timestamp):
    raise KeyError


async def main():
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await app.run_worker_async()


asyncio.run(main())
