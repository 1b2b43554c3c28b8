"""The server's second step: pool the sites' profiles into Table 1."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fedsc.errors import InputError, warn
from fedsc.readers.names import counted, listed
from fedsc.reporting.table1 import Table1
from fedsc.reporting.table1_page import write_table1_page
from fedsc.sites.messages import Combination, read_profiles
from fedsc.sites.model import add_true_sizes
from fedsc.sites.outputs import check_outputs, replacing_together
from fedsc.sites.profiles.layout import Layout
from fedsc.sites.profiles.pooling import TABLES, pooled, write_tables
from fedsc.sites.progress import keeping_warnings
from fedsc.sites.server.findings import TABLE1_PAGE, stored_verdict
from fedsc.sites.study import Study


def profile(paths: Sequence[Path], study_path: Path, out: Path) -> None:
    study = Study.read(study_path)
    check_table1_outputs(out, [*paths, study_path])
    profiles, combination = read_profiles(paths, study)
    verdict = _verdict(out, combination)
    with keeping_warnings() as warned:
        if missing := [site for site in combination.sites if site not in profiles]:
            warn(
                f"no profile of {listed(missing, len(missing))} was given, so the figures are of "
                f"{len(profiles)} of the {len(combination.sites)} sites"
            )
    verdict["warnings"] = [*verdict.get("warnings", ()), *warned]
    table = pooled(Layout.of(study), profiles)
    with replacing_together(out) as staging:
        write_table1(staging, study, table, verdict)
        if "combination" in verdict and not missing:  # so the model there is this combination's
            add_true_sizes(out, staging, study, table.sizes.sum(axis=1))
    announce_table1(out, table)


def _verdict(out: Path, combination: Combination) -> dict[str, Any]:
    """The profiles carry only its word, since its reasons are not for every site to read."""
    found = stored_verdict(out)
    if found and found.get("combination") != combination.id:
        raise InputError(
            f"{out}: holds the results of another combination than the profiles' "
            f"{combination.id[:12]}; have the sites apply their latest replies and profile again, "
            "or change --out"
        )
    where = "Its reasons are in the report.html that `fedsc server combine` wrote."
    return {"verdict": combination.verdict or "unknown", "meaning": where} | found


def check_table1_outputs(out: Path, inputs: Sequence[Path]) -> None:
    check_outputs([out / name for name in TABLES], inputs, "cluster,")
    check_outputs([out / TABLE1_PAGE], inputs)


def write_table1(out: Path, study: Study, table: Table1, verdict: Mapping[str, Any]) -> None:
    notes = [
        "No count from 1 to 4 leaves a site: it is rounded at random to 0 or 5, and the site's "
        "largest count takes up the difference. So ≈0 need not be none.",
        "Each site added the noise of differential privacy, also to the sizes, and clipped values "
        "far from the rest. A deviation is 1.25 mean absolute deviations, and is left out "
        "where the noise drowns it."
        if study.epsilon
        else "Each site blurred its figures by about one record's worth, and clipped values that "
        f"stand alone. Where a cluster has under {study.floor} records at a site, or its own "
        "floor, they count only in the sizes.",
    ]
    if study.preprocess != "none":
        notes.append(
            f"The features are as the study's preprocessing left them: {study.preprocess}."
        )
    if left_out := Layout.of(study).note:
        notes.append(left_out)
    write_tables(out, table)
    write_table1_page(out / TABLE1_PAGE, table, {"reasons": [], "warnings": [], **verdict}, notes)


def announce_table1(out: Path, table: Table1) -> None:
    sizes = ", ".join(f"{size:,}" for size in table.sizes.sum(axis=1))
    print(
        f"Wrote {out / TABLE1_PAGE} and {TABLES[0]}: clusters of {sizes} records, at "
        f"{counted(len(table.sites), 'site')}"
    )
