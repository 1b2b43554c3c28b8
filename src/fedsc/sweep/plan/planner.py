"""From a config to a plan. Trials that agree up to a stage get the same step, and so share it."""

import math
import os
import re
from pathlib import Path
from typing import Any

from fedsc.atomic import write_text
from fedsc.datasets.scattering import FEATURE_COUNT, SECONDS_PER_IMAGE
from fedsc.errors import InputError
from fedsc.federation.method import FederatedMethod, FederatedSettings
from fedsc.methods import MODULES, load_method
from fedsc.sweep.bundle import CONFIGS
from fedsc.sweep.config.model import Config, read_config
from fedsc.sweep.config.sources import Downloadable, Sites, Synthetic
from fedsc.sweep.config.trials import Dealing, Trial, axis_names, expand
from fedsc.sweep.plan import sizing
from fedsc.sweep.plan.fingerprints import InputDigests, code_digest, digest
from fedsc.sweep.plan.sizing import MB, Size
from fedsc.sweep.plan.steps import BOOKKEEPING, OUTPUTS, PLAN_VARIABLE, Plan, Row, Step

_JOBS = "fedsc.sweep.stages"


def plan_file(path: Path) -> Plan:
    values = read_config(path)
    try:
        return make_plan(values, "" if path == CONFIGS / "config.yaml" else str(path))
    except InputError as error:
        raise InputError(f"{path}:\n" + re.sub(r"(?m)^", "  ", str(error))) from None


def make_plan(values: Any, config_path: str) -> Plan:
    config = Config.parse(values)
    experiments, trials = expand(config)
    planner = _Planner(config.devices_per_job)
    rows = []
    for trial in trials:
        try:
            rows.append(planner.add(trial))
        except InputError as error:
            raise InputError(f"experiments.{trial.experiment}: {error}") from None
    shown = {
        name: experiment.model_dump(include={"description", "plot", "published"})
        | {"axes": axis_names(experiment)}
        for name, experiment in experiments.items()
    }
    published = [list(shown.items()), [vars(row) for row in rows]]
    code = code_digest("fedsc.sweep.publish")
    return Plan(digest([published, code])[:16], config_path, shown, rows, planner.steps)


def save_plan(plan: Plan) -> None:
    """Store the plan, and point the processes that this one starts to it."""
    text = plan.to_json()
    path = BOOKKEEPING / "plans" / f"{digest(text)[:16]}.json"
    write_text(path, text)
    os.environ[PLAN_VARIABLE] = str(path)


class _Planner:
    def __init__(self, devices_per_job: int | None) -> None:
        self.devices_per_job = devices_per_job
        self.inputs = InputDigests(BOOKKEEPING / "input-digests.json")
        self.steps: dict[str, dict[str, Step]] = {stage: {} for stage in OUTPUTS}
        self.jobs = 0

    def add(self, trial: Trial) -> Row:
        size = Size.of(trial.dealing)
        sizing.require_at_most(size.total, sizing.MOST_POINTS, "points", "use fewer devices")
        sizing.require_at_most(
            size.most_points, sizing.MOST_POINTS_AT_ONCE, "points on a device", "use more devices"
        )
        shards = self._shards(trial.dealing, size, trial.seed)
        method = load_method(trial.entry.method)
        add_method = self._federated if isinstance(method, FederatedMethod) else self._centralized
        stages = add_method(trial, method, size, shards)
        dimension = getattr(trial.dealing.source, "subspace_dim", None)
        scores = self._step(
            "scores",
            _trial_name(trial),
            {"diagnostics": sorted(trial.diagnostics), "dimension": dimension, "seed": trial.seed},
            [f"{_JOBS}.score"],
            [(shards, "" if trial.diagnostics else "truth.h5"), *((step, "") for step in stages)],
            seconds=1 + 6e-6 * size.total + 1e-3 * size.devices + 120 * len(trial.diagnostics),
            memory_mb=(300 * size.total + 16 * size.devices * size.classes * size.features) / MB
            + 1000 * bool(trial.diagnostics),
        )
        return Row(
            trial.experiment,
            trial.name,
            trial.seed,
            trial.axes,
            trial.params(),
            digest(self._content(trial.dealing))[:16],
            code_digest(f"{_JOBS}.federated", MODULES[trial.entry.method])[:16],
            scores.key,
        )

    def _step(
        self,
        stage: str,
        name: str,
        spec: dict[str, Any],
        code: list[str],
        reads: list[tuple[Step, str]],
        unhashed: dict[str, Any] | None = None,
        **resources: Any,
    ) -> Step:
        """`reads` pairs each parent with the ending of those of its files that this step reads."""
        parents = {parent.stage: parent.key for parent, _ in reads}
        hashed = digest([stage, spec, parents, code_digest(*code)])[:12]
        key = f"{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')[:60] or 'x'}-{hashed}"
        if key not in self.steps[stage]:
            inputs = [str(path) for parent, ending in reads for path in parent.files(ending)]
            step = Step(stage, key, spec | (unhashed or {}), parents, inputs, **resources)
            self.steps[stage][key] = step
            self.jobs += len(step.batches)
            sizing.require_at_most(
                self.jobs, sizing.MOST_JOBS, "jobs", "raise devices_per_job or run fewer trials"
            )
        return self.steps[stage][key]

    def _content(self, dealing: Dealing) -> dict[str, Any]:
        """What the source's records are, wherever its files lie."""
        source = dealing.source
        content = source.model_dump(mode="json", exclude={"path", "files"})
        content["content"] = [self.inputs.of(path)[1] for path in source.inputs()]
        if isinstance(source, Sites):
            content["names"] = [path.name for path in source.paths()]
        elif isinstance(source, Downloadable) and not source.path:
            content["content"] = [source.archive.sha256]
        return content

    def _whereabouts(self, dealing: Dealing) -> dict[str, Any]:
        stamps = {str(path): self.inputs.of(path)[0] for path in dealing.source.inputs()}
        return {"data": dealing.source.model_dump(mode="json"), "stamps": stamps}

    def _records(self, dealing: Dealing) -> Step:
        source, reads = dealing.source, []
        if isinstance(source, Downloadable) and not source.path:
            spec = {"data": {"source": source.source}}
            download = Step("downloads", source.source, spec, {}, [], seconds=600, memory_mb=0)
            reads.append((self.steps["downloads"].setdefault(download.key, download), ""))
        entries = (dealing.outline.records or 0) * dealing.outline.features
        packed = isinstance(source, Downloadable)  # decoded in memory, where a file is streamed
        return self._step(
            "data",
            source.label(),
            self._content(dealing),
            [f"{_JOBS}.records"],
            reads,
            self._whereabouts(dealing),
            seconds=2 + 3e-8 * entries + 30 * packed,
            memory_mb=200 + 3 * entries * packed / MB,
        )

    def _shared_features(self, dealing: Dealing, records: Step) -> Step:
        count = dealing.outline.records or 0
        parts = math.ceil(count * SECONDS_PER_IMAGE / sizing.BATCH_SECONDS)
        return self._step(
            "features",
            f"{dealing.source.label()}-scattering",
            {"parts": parts},
            [f"{_JOBS}.features"],
            [(records, "")],
            seconds=count / parts * SECONDS_PER_IMAGE,
            memory_mb=300 + 12 * count / parts * FEATURE_COUNT / MB,
            batches=[f"{part}-{part}" for part in range(parts)],
        )

    def _shards(self, dealing: Dealing, size: Size, seed: int) -> Step:
        source, partition = dealing.source, dealing.partition
        entries = size.points * size.features
        if partition is None:
            return self._step(
                "shards",
                f"{size.devices}-sites",
                self._content(dealing),
                [f"{_JOBS}.site_files"],
                [],
                self._whereabouts(dealing),
                seconds=5 + 3e-7 * entries * size.devices,
                memory_mb=300 + 10 * size.most_points * size.features / MB,
                batches=[f"0-{size.devices - 1}"],
            )
        spec = {"partition": partition.model_dump(mode="json"), "seed": seed, "scatter": False}
        reads = []
        if isinstance(source, Synthetic):
            spec["synthetic"] = source.model_dump()
        else:
            reads.append((self._records(dealing), ""))
        if dealing.features == "scattering":
            # Decided for each trial alone, so that adding a seed never moves finished work.
            if partition.jitter or 4 * size.total < (dealing.outline.records or 0):
                spec["scatter"] = True
            else:
                reads.append((self._shared_features(dealing, reads[0][0]), ""))
        each = 2e-3 + 2e-8 * entries + (SECONDS_PER_IMAGE * size.points if spec["scatter"] else 0)
        batches, largest = sizing.split_devices(size.devices, each, None)
        return self._step(
            "shards",
            f"{source.label()}-{size.devices}-devices-seed-{seed}",
            spec,
            [f"{_JOBS}.partition"],
            reads,
            seconds=each * largest + 2e-4 * size.devices,
            memory_mb=300 + (40 * size.total + 24 * size.most_points * size.features) / MB,
            batches=batches,
        )

    def _federated(
        self, trial: Trial, method: FederatedMethod, size: Size, shards: Step
    ) -> list[Step]:
        assert isinstance(trial.settings, FederatedSettings)
        spec = _method_spec(trial)
        on_device = {
            k: v for k, v in spec["settings"].items() if k not in trial.settings.server_keys
        }
        code = [f"{_JOBS}.federated", MODULES[trial.entry.method]]
        vectors = method.vectors_per_device(round(size.points), round(size.classes), trial.settings)
        samples = size.devices * (max(vectors, size.classes) if trial.told_max_classes else vectors)
        sizing.require_at_most(
            samples, sizing.MOST_POINTS_AT_ONCE, "samples at the server", "use fewer devices"
        )
        each = 5e-4 + method.seconds(size.points, size.features)
        batches, largest = sizing.split_devices(size.devices, each, self.devices_per_job)
        device_mb = sizing.clustering_memory_mb(size.most_points, size.features)
        batch_mb = largest * (1500 * size.points + 12 * vectors * size.features) / MB
        local = self._step(
            "local",
            _trial_name(trial),
            spec | {"settings": on_device},
            code,
            [(shards, "")],
            seconds=_within_limit(each * largest, trial),
            memory_mb=device_mb + batch_mb,
            batches=batches,
        )
        seconds = _within_limit(method.seconds(samples, size.features), trial)
        central = self._step(
            "central",
            _trial_name(trial),
            spec,
            code,
            [(shards, "truth.h5"), (local, "")],
            seconds=2 + seconds,
            memory_mb=sizing.clustering_memory_mb(samples, size.features),
            threads=sizing.useful_threads(seconds),
        )
        reads_shards = method.needs_points or trial.dealing.partition is None
        labels = self._step(
            "labels",
            _trial_name(trial),
            spec | {"sites": trial.dealing.partition is None},
            [f"{_JOBS}.labels", *code],
            [(shards, "" if reads_shards else "truth.h5"), (local, ""), (central, "")],
            seconds=1 + size.devices * (1e-4 + reads_shards * each / 3) + 1e-6 * size.total,
            memory_mb=batch_mb + 50 * size.total / MB + reads_shards * device_mb,
        )
        return [local, central, labels]

    def _centralized(self, trial: Trial, method: Any, size: Size, shards: Step) -> list[Step]:
        sizing.require_at_most(
            size.total, sizing.MOST_POINTS_AT_ONCE, f"points for {trial.name}", "use fewer devices"
        )
        seconds = _within_limit(method.seconds(size.total, size.features), trial)
        step = self._step(
            "centralized",
            _trial_name(trial),
            _method_spec(trial) | {"sites": trial.dealing.partition is None},
            [f"{_JOBS}.centralized", MODULES[trial.entry.method]],
            [(shards, "")],
            seconds=2 + seconds + 1e-3 * size.devices,
            memory_mb=sizing.clustering_memory_mb(size.total, size.features),
            threads=sizing.useful_threads(seconds),
        )
        return [step]


def _method_spec(trial: Trial) -> dict[str, Any]:
    return trial.entry.model_dump() | {"settings": trial.method_values(), "seed": trial.seed}


def _trial_name(trial: Trial) -> str:
    """Only from what is hashed too, so that renaming a method or an experiment reruns nothing."""
    return f"{trial.entry.method}-{trial.dealing.source.source}-seed-{trial.seed}"


def _within_limit(seconds: float, trial: Trial) -> float:
    return min(seconds, trial.entry.time_limit or math.inf)
