"""What a stage needs to add its step to a plan. Trials that agree up to a stage share the step."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedsc.sweep.config.sources import Downloadable, Sites, Source
from fedsc.sweep.config.trials import Trial
from fedsc.sweep.plan import sizing
from fedsc.sweep.plan.fingerprints import InputDigests, digest
from fedsc.sweep.plan.steps import BOOKKEEPING, Step

# Version 1 of each stage and method goes by the hash that names its results in fedsc 0.1.0.
_VERSION_1 = json.loads(Path(__file__).with_name("version_1.json").read_text())


class Builder:
    def __init__(self, devices_per_job: int | None) -> None:
        self.devices_per_job = devices_per_job
        self.inputs = InputDigests(BOOKKEEPING / "input-digests.json")
        self.steps: dict[str, dict[str, Step]] = defaultdict(dict)
        self.batches = 0

    def add(
        self,
        stage: str,
        name: str,
        spec: dict[str, Any],
        *,
        version: int,
        part: tuple[str, int | str] = ("", 1),
        reads: Sequence[tuple[Step, *tuple[str, ...]]] = (),
        unhashed: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Step:
        """`part` is the name and version of the method or reader that the stage calls.

        `reads` has each parent, with the endings of the files that are read if not all are.
        """
        parents = {parent.stage: parent.key for parent, *_ in reads}
        code = [version, part[1]]
        known = _VERSION_1.get(f"{stage} {part[0]}".strip()) if code == [1, 1] else None
        hashed = digest([stage, spec, parents, known or code])[:12]
        key = f"{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')[:60] or 'x'}-{hashed}"
        if key not in self.steps[stage]:
            fields["reads"] = {parent.stage: endings for parent, *endings in reads}
            step = Step(stage, key, spec | (unhashed or {}), parents=parents, **fields)
            self.steps[stage][key] = step
            self.batches += len(step.batches)
            sizing.require_at_most(
                self.batches,
                sizing.MOST_STEPS,
                "steps",
                "raise devices_per_job or run fewer trials",
            )
        return self.steps[stage][key]

    def add_method(
        self, stage: str, trial: Trial, extra: dict[str, Any] | None = None, **fields: Any
    ) -> Step:
        """A step that calls the trial's method. `extra` goes into its spec."""
        spec: dict[str, Any] = {"method": trial.entry.method, "time_limit": trial.entry.time_limit}
        spec |= {"settings": trial.method_values(), "seed": trial.seed} | (extra or {})
        part = (trial.entry.method, trial.method.version)
        unhashed = {"version": trial.method.version}
        return self.add(stage, trial.label, spec, part=part, unhashed=unhashed, **fields)

    def content(self, source: Source) -> dict[str, Any]:
        """What the source's records are, wherever its files lie."""
        content = source.model_dump(mode="json", exclude={"path", "files"})
        content["content"] = [self.inputs.of(path)[1] for path in source.inputs()]
        if isinstance(source, Sites):
            content["names"] = source.names()
        elif isinstance(source, Downloadable) and not source.path:
            content["content"] = [source.archive.sha256]
        return content

    def whereabouts(self, source: Source) -> dict[str, Any]:
        stamps = {str(path): self.inputs.of(path)[0] for path in source.inputs()}
        return {"data": source.model_dump(mode="json"), "stamps": stamps}
