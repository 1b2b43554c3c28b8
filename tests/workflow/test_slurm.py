"""The workflow on a real one-node Slurm, in a private network namespace."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from workflow.workspace import assert_same_labels, small_experiment

NEEDED = ("slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare")


def why_not():
    if missing := [name for name in NEEDED if not shutil.which(name)]:
        return f"needs {', '.join(missing)} (Debian: slurmctld slurmd slurm-client munge iproute2)"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs root, to start Slurm in a private network namespace"
    return None


def test_slurm_gives_the_same_labels_as_a_local_run(finished, workspace):
    if reason := why_not():
        (pytest.fail if os.environ.get("FEDSC_REQUIRE_SLURM") else pytest.skip)(reason)
    workspace.configure(small_experiment(), devices_per_job=6)
    run = [sys.executable, "-m", "fedsc", "run", "c.yaml", "--profile", "slurm"]
    run += ["--partition", "main", "--account", "lab-7", "--"]
    run += [
        "--slurm-init-seconds-before-status-checks",
        "2",
        "--seconds-between-status-checks",
        "2",
    ]
    script = (
        "timeout 200 sh -c 'until cp .snakemake/fedsc-runs/*.json run.json; do sleep 1; done' & "
        f"timeout -k 10 400 {shlex.join(run)} && scontrol show jobs --oneliner > jobs.txt"
    )
    done = subprocess.run(
        [Path(__file__).with_name("with-slurm"), "sh", "-c", script],
        cwd=workspace.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert_same_labels(workspace.labels(workspace.rows()[0]), finished.labels(finished.rows()[0]))
    assert json.loads((workspace.folder / "run.json").read_text())["cluster"]
    jobs = (workspace.folder / "jobs.txt").read_text().splitlines()
    rules = sorted(re.search(r"rule_([a-z_]+?)(_wildcards|/)", job)[1] for job in jobs)
    assert rules == ["cluster_centrally", "cluster_locally", "cluster_locally", "partition"]
    for job in jobs:
        assert "Account=lab-7" in job
        assert re.search(r"TimeLimit=00:0\d:00", job)
        assert re.search(r"MinMemoryNode=\d{3,4}M", job)
