"""From a config to a plan."""

import re
from pathlib import Path
from typing import Any

from fedsc import __version__
from fedsc.errors import InputError
from fedsc.federation.method import FederatedMethod
from fedsc.sweep.config.model import Config, read_config
from fedsc.sweep.config.trials import Trial, axis_names, expand
from fedsc.sweep.plan import sizing
from fedsc.sweep.plan.builder import Builder
from fedsc.sweep.plan.fingerprints import digest
from fedsc.sweep.plan.steps import Plan, Row
from fedsc.sweep.stages import central, centralized, labels, local, scores, shards


def plan_file(path: Path) -> Plan:
    values = read_config(path)
    try:
        return make_plan(values)
    except InputError as error:
        raise InputError(f"{path}:\n" + re.sub(r"(?m)^", "  ", str(error))) from None


def make_plan(values: Any) -> Plan:
    config = Config.parse(values)
    experiments, trials = expand(config)
    builder = Builder(config.devices_per_job)
    rows = []
    for trial in trials:
        try:
            rows.append(_add_trial(builder, trial))
        except InputError as error:
            raise InputError(f"experiments.{trial.experiment}: {error}") from None
    shown = {
        name: experiment.model_dump(include={"description", "plot", "published"})
        | {"axes": axis_names(experiment)}
        for name, experiment in experiments.items()
    }
    published = [list(shown.items()), [vars(row) for row in rows], __version__]
    return Plan(digest(published)[:16], shown, rows, dict(builder.steps))


def _add_trial(builder: Builder, trial: Trial) -> Row:
    size = sizing.Size.of(trial.dealing)
    sizing.require_at_most(size.total, sizing.MOST_POINTS, "points", "use fewer devices")
    sizing.require_at_most(
        size.most_points, sizing.MOST_POINTS_AT_ONCE, "points on a device", "use more devices"
    )
    dealt = shards.plan(builder, trial.dealing, size, trial.seed)
    pooled = ["features"] * bool(trial.dealing.transformer)
    if isinstance(trial.method, FederatedMethod):
        uploads = local.plan(builder, trial, size, dealt)
        replies = central.plan(builder, trial, size, dealt, uploads)
        steps = [uploads, replies, labels.plan(builder, trial, size, dealt, uploads, replies)]
    else:
        steps = [centralized.plan(builder, trial, size, dealt)]
        pooled.append("method")
    return Row(
        trial.experiment,
        trial.name,
        trial.seed,
        trial.axes,
        trial.params(),
        data_hash=digest(builder.content(trial.dealing.source))[:16],
        code_hash=digest([trial.entry.method, trial.method.version])[:16],
        pooled=" and ".join(pooled),
        key=scores.plan(builder, trial, size, dealt, steps).key,
    )
