import json
from pathlib import Path

import pytest
import yaml

from headway.config.load import load_config
from headway.crons.importing.jobs import Names
from headway.crons.importing.kubernetes import looks_like_it, read_manifests
from headway.model.settings import UnusableInput
from tests.support.processes import run_headway

SAMPLE = Path(__file__).with_name("samples") / "cronjobs.yaml"


def read(text):
    assert looks_like_it(text)
    return read_manifests(text, zone=None, names=Names())


def containers(cronjob):
    return cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]


def invoices(**spec):
    cronjob = list(yaml.safe_load_all(SAMPLE.read_text()))[1]
    cronjob["spec"] |= spec
    return cronjob


def test_cronjobs_become_a_config_with_their_zones_deadlines_and_policies(tmp_path):
    done = run_headway("cron", "import", SAMPLE)
    (tmp_path / "headway.toml").write_text(done.stdout)
    first, second = load_config(tmp_path / "headway.toml").crons.values()
    assert (first.schedule, first.timezone, first.overlap) == (
        "30 5 * * 1-5",
        "Europe/Prague",
        "skip",
    )
    assert (first.grace, first.max_runtime, first.per_host) == (900, 7200, False)
    assert (second.every, second.overlap, second.grace) == (5400, "allow", 300)
    assert "command: [headway, run, invoices, --, python, manage.py]" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr


def test_a_manifest_changes_in_nothing_but_the_wrapper_and_its_secret():
    whole = read(SAMPLE.read_text()).whole
    changed = list(yaml.safe_load_all(whole))
    for cronjob in changed:
        container = containers(cronjob)[0]
        del container["command"][: container["command"].index("--") + 1]
        assert container["envFrom"].pop(0) == {"secretRef": {"name": "headway", "optional": True}}
    del containers(changed[1])[0]["envFrom"]
    assert changed == list(yaml.safe_load_all(SAMPLE.read_text()))[1:]
    assert "defaultMode: 0400" in whole and "--overlap=allow" in whole
    assert [(job.name, job.wrapped) for job in read(whole).jobs] == [
        ("invoices", None),
        ("sitemap", None),
    ]


@pytest.mark.parametrize(
    ("names", "annotated", "wrapped"),
    [
        (["cloud-sql-proxy", "app"], None, ["app"]),
        (["tunnel", "invoices"], None, ["invoices"]),
        (["invoices", "app"], "app", ["app"]),
        (["proxy"], None, ["proxy"]),
        (["tunnel", "app"], None, []),
    ],
)
def test_the_container_that_does_the_job_is_wrapped_and_no_sidecar(names, annotated, wrapped):
    cronjob = invoices()
    containers(cronjob)[:] = [{"name": name, "command": ["go"]} for name in names]
    cronjob["spec"]["jobTemplate"]["spec"]["template"]["metadata"] = {
        "annotations": annotated and {"kubectl.kubernetes.io/default-container": annotated}
    }
    imported = read(yaml.safe_dump(cronjob))
    changed = [each for job in yaml.safe_load_all(imported.whole) for each in containers(job)]
    assert [each["name"] for each in changed if "headway" in each["command"]] == wrapped
    place, note = imported.messages[0]
    assert place == "CronJob shop/invoices" and ("which container" in note) == (not wrapped)


def test_a_list_from_kubectl_may_have_one_name_in_two_namespaces():
    twin = invoices() | {
        "status": {},
        "metadata": {"name": "invoices", "namespace": "eu", "uid": "1"},
    }
    for write in (yaml.safe_dump, json.dumps):
        imported = read(write({"apiVersion": "v1", "kind": "List", "items": [invoices(), twin]}))
        assert [job.name for job in imported.jobs] == ["invoices", "eu.invoices"]
        assert "uid" not in imported.whole and "status" not in imported.whole


@pytest.mark.parametrize(
    ("spec", "settings"),
    [
        ({"schedule": "CRON_TZ=Asia/Tokyo 0 2 * * ?"}, {"timezone": "Asia/Tokyo"}),
        ({"schedule": "0 6 */2 * 1"}, {"schedule": "0 6 1-31/2 * 1"}),
        ({"schedule": "0 6 * * 1/2"}, {"schedule": "0 6 * * 1-6/2"}),
        ({"schedule": "30 2 * * *"}, {"schedule": "0 30 2 * * *"}),
        ({"timeZone": None}, {"timezone": "UTC"}),
        ({"suspend": True}, {"schedule": None}),
        ({"concurrencyPolicy": "Replace"}, {"overlap": "allow"}),
    ],
)
def test_a_schedule_means_what_it_does_to_kubernetes(spec, settings):
    (job,) = read(yaml.safe_dump(invoices(**spec))).jobs
    assert {key: job.settings.get(key) for key in settings} == settings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("command: &python", "x: &python", "no `command`"),
        ("Europe/Prague", "Mars/Base", "timeZone"),
        ("30 5 * * 1-5", "0 30 5 * * 1-5", "five fields"),
        ("Forbid", "forbid", "concurrencyPolicy"),
        ("7200", "soon", "activeDeadlineSeconds"),
    ],
)
def test_what_cannot_be_expressed_is_named_and_the_rest_is_imported(old, new, message):
    imported = read(SAMPLE.read_text().replace(old, new))
    assert [job.name for job in imported.jobs] == ["sitemap"] and message in imported.messages[0][1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("kind: CronJob\n  a: [hunter2", "line 2"), ("kind: CronJob\n{{- if .Values.x }}", "Helm")],
)
def test_a_file_that_is_no_yaml_is_refused(text, message):
    with pytest.raises(UnusableInput, match=message):
        read(text)
