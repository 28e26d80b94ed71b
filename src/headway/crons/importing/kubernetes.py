"""Reads Kubernetes CronJobs into crons' settings, and wraps their containers' commands."""

import copy
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec
import yaml
from msgspec import Meta, Struct

from headway.crons.importing import yaml_nodes
from headway.crons.importing.jobs import Imported, Job, Names, as_setting, wrapped_name
from headway.crons.schedule import interval_of, schedule_problem, slots_after, zone_problem
from headway.model.settings import UnusableInput
from headway.sdk.cron.protocol import NAME_RULE, is_name

POD_START = 300.0
"""For a pod to get a node and its image."""
_SECRET = {"secretRef": {"name": "headway", "optional": True}}
_SERVERS_OWN = ("managedFields", "resourceVersion", "uid", "creationTimestamp", "generation")
_MAIN = "kubectl.kubernetes.io/default-container"
_SIDECAR = re.compile(r"proxy|sidecar|envoy|pgbouncer|fluent-?(bit|d)|vault-agent|otel|datadog")
Seconds = Annotated[int, Meta(ge=0)]


class _Part(Struct, rename="camel"):
    pass


class _Container(_Part):
    name: str = ""
    image: str = ""
    command: list[str] | None = None
    args: list[Any] | None = None
    env: list[dict[str, Any]] | None = None


class _Pod(_Part):
    containers: Annotated[list[_Container], Meta(min_length=1)]
    init_containers: list[Any] | None = None
    active_deadline_seconds: Seconds | None = None


class _PodMetadata(_Part):
    annotations: dict[str, Any] | None = None


class _PodTemplate(_Part):
    spec: _Pod
    metadata: _PodMetadata | None = None


class _JobSpec(_Part):
    template: _PodTemplate
    active_deadline_seconds: Seconds | None = None
    parallelism: int | None = None


class _JobTemplate(_Part):
    spec: _JobSpec


class _Spec(_Part):
    schedule: str
    job_template: _JobTemplate
    time_zone: str | None = None
    starting_deadline_seconds: Seconds | None = None
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    suspend: bool | None = None


class _Metadata(_Part):
    name: str
    namespace: str | None = None


class _CronJob(_Part):
    metadata: _Metadata
    spec: _Spec


def looks_like_it(text: str) -> bool:
    return re.search(r"""^[ \t{-]*["']?(apiVersion|kind)["']? *:""", text, re.MULTILINE) is not None


def read_manifests(text: str, *, zone: str | None, names: Names) -> Imported:
    """`zone` is that of the cluster's controller, if known. Raises UnusableInput."""
    imported = Imported("Kubernetes manifests")
    try:
        found = [
            each for node in yaml.compose_all(text, yaml.SafeLoader) for each in _cronjobs(node)
        ]
        for node in found:
            place = f"the CronJob at line {node.start_mark.line + 1}"
            try:
                cronjob = msgspec.convert(yaml_nodes.value(node), _CronJob)
                called = "/".join(filter(None, (cronjob.metadata.namespace, cronjob.metadata.name)))
                place = f"CronJob {called[:160]}"
                _take(imported, place, cronjob, node, zone, names)
            except (msgspec.ValidationError, ValueError) as error:
                imported.leave_out(place, error)
    except (yaml.YAMLError, RecursionError) as error:
        raise UnusableInput(_fault(text, error)) from None
    imported.whole = "".join(f"---\n{job.wrapped}\n" for job in imported.jobs if job.wrapped)
    return imported


def _fault(text: str, error: Exception) -> str:
    if re.search(r"\{\{-? *(\.|include|if|range)", text):
        return "is a Helm template: import what `helm template` prints"
    # Without the line's text, which may hold a secret.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"is not YAML at line {error.problem_mark.line + 1}: {error.problem}"
    return "is not YAML that can be read"


def _cronjobs(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        kind, items = yaml_nodes.own_child(node, "kind"), yaml_nodes.own_child(node, "items")
        if kind and kind.value == "CronJob":
            yield node
        elif isinstance(items, yaml.SequenceNode):
            for item in items.value:
                if getattr(yaml_nodes.own_child(item, "kind"), "value", None) == "CronJob":
                    yield item


def _take(
    imported: Imported,
    place: str,
    cronjob: _CronJob,
    node: yaml.Node,
    zone: str | None,
    names: Names,
) -> None:
    spec, job = cronjob.spec, cronjob.spec.job_template.spec
    pod = job.template.spec
    notes: list[str] = []
    index = _job_container(cronjob)
    if index is None:
        imported.left_alone += 1
        imported.note(
            place,
            "is left unwrapped and is not watched, as it is not clear which container does the "
            f"job: name that in the pod's annotation {_MAIN}, and import it again",
        )
        return
    container = pod.containers[index]
    if not container.command:
        imported.left_alone += 1
        imported.note(
            place,
            "is left unwrapped and is not watched, as its container has no `command`: "
            "set that to the image's entrypoint, and import it again",
        )
        return
    settings = _timing(spec, zone, notes)
    if deadlines := [s for s in (job.active_deadline_seconds, pod.active_deadline_seconds) if s]:
        settings["max_runtime"] = as_setting(min(deadlines))
    # With "Replace" the new pod starts while the old one is still ending.
    is_alone = spec.concurrency_policy == "Forbid" and (job.parallelism or 1) == 1
    settings["overlap"] = "skip" if is_alone else "allow"
    if len(pod.containers) > 1:
        notes.append(f"has several containers, and only {container.name} is watched")
    if pod.init_containers:
        notes.append("has init containers: add the time that they take to its grace")
    if (job.parallelism or 1) > 1:
        notes.append("runs several pods at once, and each of them is a run of its own")
    name = _wrapped_name(container)
    if name is None:
        name = _name(cronjob.metadata, names)
        call = ["headway", "run", name, *["--overlap=allow"] * (not is_alone), "--"]
        wrapped = _wrapped(node, call, container, index)
        notes.append("its image needs headway-sdk, and the Secret `headway` needs HEADWAY_URL")
    elif name in names:
        raise ValueError(f"{name} is the name of an earlier job")
    else:
        name, wrapped = names.take(name), None
    imported.messages += [(place, note) for note in notes]
    imported.jobs.append(Job(place, name, settings, wrapped))


def _job_container(cronjob: _CronJob) -> int | None:
    """Its index. A sidecar's image has no wrapper, so wrapping that would keep the pod down."""
    template = cronjob.spec.job_template.spec.template
    containers = template.spec.containers
    annotations = (template.metadata and template.metadata.annotations) or {}
    for fits in (
        [True for _ in containers],
        [_wrapped_name(each) is not None for each in containers],
        [each.name == annotations.get(_MAIN) for each in containers],
        [each.name == cronjob.metadata.name for each in containers],
        [not _SIDECAR.search(f"{each.name} {each.image.split('/')[-1]}") for each in containers],
    ):
        if fits.count(True) == 1:
            return fits.index(True)
    return None


def _wrapped_name(container: _Container) -> str | None:
    return wrapped_name(" ".join(map(str, [*(container.command or ()), *(container.args or ())])))


def _name(metadata: _Metadata, names: Names) -> str:
    name = metadata.name
    if name in names and metadata.namespace:
        name = f"{metadata.namespace}.{name}"[:90]
    if not is_name(name):
        raise ValueError(NAME_RULE)
    return names.take(name)


def _timing(spec: _Spec, zone: str | None, notes: list[str]) -> dict[str, object]:
    schedule, zone = " ".join(spec.schedule.split()), spec.time_zone or zone
    if prefixed := re.fullmatch(r"(?:CRON_)?TZ=(\S+) (.*)", schedule):
        zone, schedule = prefixed[1], prefixed[2]
    if zone and (problem := zone_problem(zone)):
        raise ValueError(f"timeZone: {problem}")
    if not schedule.startswith("@") and len(schedule.split()) != 5:
        raise ValueError("its schedule does not have the five fields that Kubernetes takes")
    if problem := schedule_problem(schedule):
        raise ValueError(f"its schedule is {problem}")
    if spec.suspend:
        notes.append("is suspended, so it gets no schedule: import it again when it is resumed")
        return {}
    grace = as_setting((spec.starting_deadline_seconds or 0) + POD_START)
    if interval := interval_of(schedule):
        return {"every": as_setting(interval), "grace": grace}
    if not zone:
        notes.append(
            "has no timeZone, so UTC is assumed: give --timezone if the controller's differs"
        )
    zone = zone or "UTC"
    return {"schedule": _as_kubernetes_reads(schedule, zone), "timezone": zone, "grace": grace}


def _as_kubernetes_reads(schedule: str, zone: str) -> str:
    if schedule.startswith("@"):
        return schedule
    fields = schedule.split()
    # It takes "*/2" for a restriction, and runs when either of two restricted day fields matches.
    if not {fields[2], fields[4]} & {"*", "?", "*/1"}:
        fields[2], fields[4] = re.sub(r"^\*", "1-31", fields[2]), re.sub(r"^\*", "0-6", fields[4])
    fields[4] = re.sub(r"(?<![-\w])([0-6])/", r"\1-6/", fields[4])  # Its week has no day 7.
    schedule = " ".join(fields)
    # It drops a time that the clocks skip. So does a schedule with seconds, and cron's does not.
    return f"0 {schedule}" if _meets_a_gap(schedule, zone) else schedule


def _meets_a_gap(schedule: str, zone: str) -> bool:
    minute, hour = schedule.split()[:2]
    if "*" in (minute[0], hour[0]) or zone == "UTC":
        return False
    return any(
        next(slots_after(f"{minute} {hour} * * *", zone, at))
        != next(slots_after(f"0 {minute} {hour} * * *", zone, at))
        for at in _changes(zone)
    )


def _changes(zone: str) -> Iterator[float]:
    """The last second before each time that the clocks change in the next year."""

    def offset(instant: float) -> object:
        return datetime.fromtimestamp(instant, ZoneInfo(zone)).utcoffset()

    now = int(time.time()) // 1800 * 1800
    for day in range(now, now + 366 * 86400, 86400):
        if offset(day) != offset(day + 86400):
            steps = range(day, day + 86401, 1800)
            yield next(at for at in steps if offset(at) != offset(day)) - 1


def _wrapped(node: yaml.Node, call: list[str], container: _Container, index: int) -> str:
    node = copy.copy(node)
    target = yaml_nodes.edit(
        node, "spec", "jobTemplate", "spec", "template", "spec", "containers", index
    )
    yaml_nodes.prepend(target, "command", call)
    if not any(each.get("name") == "HEADWAY_URL" for each in container.env or ()):
        yaml_nodes.prepend(target, "envFrom", [_SECRET])
    # As from `kubectl get`, whose version numbers would keep it from being applied later.
    yaml_nodes.remove(node, "status")
    yaml_nodes.remove(yaml_nodes.edit(node, "metadata"), *_SERVERS_OWN)
    return yaml_nodes.text(node)
