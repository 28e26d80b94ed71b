"""A real monitor, the alerts that it sends, and the means to start real schedulers beside it."""

import json
import sys

from tests.support.waiting import until

GRACE = 5
FAST = f'[crons."*"]\ngrace = "{GRACE}s"\n'
PATIENT = '[crons."*"]\ngrace = "60s"\n'


class Site:
    def __init__(self, serve, spawn, folder, receiver, config):
        self.spawn, self.folder, self.receiver = spawn, folder, receiver
        hook = f'[alerts.ops]\nkind = "webhook"\nurl = "{receiver.url}/ops"\n'
        self.monitor = serve(f"{config}\n{hook}", server='poll = "1s"')
        self.env = {"HEADWAY_URL": self.monitor.url, "HEADWAY_STATE_DIR": folder / "state"}
        self.processes = []

    def python(self, *words, **env):
        self.processes.append(self.spawn(sys.executable, "-u", *words, env=self.env | env))
        return self.processes[-1]

    def crons(self):
        return {cron["name"]: cron for cron in self.monitor.status()["crons"]}

    def cron(self, name):
        return self.crons().get(name, {})

    def scheduler(self):
        return next(iter(self.monitor.status()["schedulers"]), {})

    def runs(self, name):
        """Oldest first."""
        status, _, body = self.monitor.request(f"/api/v1/crons/{name}/runs")
        return json.loads(body)["runs"][::-1] if status == 200 else []

    def incidents(self):
        found = self.monitor.get("/api/v1/incidents")["incidents"]
        return [(each["target"], each["cause"], each["state"]) for each in found[::-1]]

    def until(self, probe, seconds=90):
        def story():
            crons = {name: cron["summary"] for name, cron in self.crons().items()}
            logs = [process.output()[-1500:] for process in self.processes]
            return "\n".join(map(str, [self.scheduler(), crons, self.incidents(), *logs]))

        return until(probe, seconds, story, every=0.3)

    def says(self, name, text):
        return self.until(lambda: text in (cron := self.cron(name)).get("summary", "") and cron)

    def has_run(self, name, state="succeeded"):
        return self.until(lambda: [run for run in self.runs(name) if run["state"] == state])[0]

    def scheduler_is(self, cause):
        return self.until(lambda: (it := self.scheduler()) and it["cause"] == cause and it)

    def assert_unharmed(self):
        for process in self.processes:
            assert "Headway missed an event" not in process.output(), process.output()
            assert "could not read beat's schedule" not in process.output(), process.output()
