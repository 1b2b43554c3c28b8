"""What the benchmarks share."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml


def write_config(folder: Path, experiments: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.yaml").write_text(
        yaml.safe_dump({"experiments": experiments}, sort_keys=False)
    )


def timed_run(folder: Path, *words: str) -> tuple[float, float, float]:
    """`fedsc run` there: wall seconds, CPU seconds, and the peak MB of its largest process."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        # Through a fresh interpreter, since a child's peak starts at that of its parent.
        code = "import resource as r, subprocess as s, sys; c = s.call(sys.argv[1:]); "
        code += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss); sys.exit(c)"
        command = [sys.executable, "-c", code, sys.executable, "-m", "fedsc", "run", "config.yaml"]
        process = subprocess.Popen([*command, *words], cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
    if status:
        sys.exit(text)
    wall, peaks = time.perf_counter() - start, [int(text.split()[-1]) / 1024]
    if "--dry-run" not in words:
        # A job resets its peak between steps, which the system then forgets. The table has them.
        peaks += [float(row["peak_memory_mb"] or 0) for row in table_rows(folder)]
    return wall, usage.ru_utime + usage.ru_stime, max(peaks)


def table_rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "results" / "metrics.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def print_row(*cells: Any) -> None:
    """A row of a Markdown table."""
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
