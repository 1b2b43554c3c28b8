"""Saying plainly what an upload or a profile reveals.

A data protection officer decides by this text whether a file may leave, so every sentence must be
exactly true. Whoever adds an array or an attribute to such a file must describe it here.
"""

import math
import textwrap
from collections.abc import Mapping, Sequence

from fedsc.errors import warn
from fedsc.federation.blur import FEW, FEWEST_VALUES
from fedsc.federation.messages import Upload
from fedsc.findings.plan import Plan
from fedsc.methods.fed_sc_plus.uploads import FIELDS
from fedsc.numerics.points import Array
from fedsc.readers.names import counted, listed
from fedsc.sites.exchange.masking import fingerprint
from fedsc.sites.exchange.profiles import MASKED_MEANINGS, NOISY_MEANINGS
from fedsc.sites.site.auditing import Audit
from fedsc.sites.site.ledger import EXACT_PROFILE, LARGEST_DELTA, Release, total_spent

_NEAR_COPY = 0.999  # a similarity above which a vector is taken for a single record
_WEAK_EPSILON = 16  # above it, the guarantee is said to promise little
_LARGEST_EXPONENT = 700  # whose exponential is still a float
_LINE_WIDTH = 96

_HOW_TO_READ = "To read its values: fedsc inspect FILE --study study.yaml --values values.csv"
_WHERE_TABLE_IS = "The site's own exact figures, which stay here, are in private/table1.csv."


def of_upload(
    upload: Upload,
    audited: Audit,
    site: str,
    release: Release,
    n_bytes: int,
    releases: Sequence[Release],
) -> str:
    """Return the disclosure of an upload.

    Args:
        upload: Its arrays.
        audited: What the site has measured of them.
        site: The site's name.
        release: The upload's entry in the ledger.
        n_bytes: The size of its file.
        releases: All of the folder's releases, with this one.
    """
    opening = f"Only upload.h5 leaves the site {site!r}. {_pieces(audited)} "
    if release.epsilon is not None:
        opening += "These counts, like all else in it, carry random noise."
        paragraphs = [*_guarantee(release, releases), _other_content("")]
    else:
        opening += (
            f"No piece may have fewer than {audited.floor} {audited.unit} (min_cluster_size)."
        )
        paragraphs = _blur(audited) if len(audited.piece_sizes) else []
        paragraphs.append(
            _other_content(", whether it counts donors, a public key for masking a profile,")
        )

    meanings = {name: field.meaning.format(unit=audited.unit) for name, field in FIELDS.items()}
    table = _fields_table(upload, meanings)
    return _laid_out(opening, table, paragraphs, _HOW_TO_READ, release, n_bytes)


def of_masked_profile(
    arrays: Mapping[str, Array],
    plan: Plan,
    site: str,
    public_keys: Mapping[str, bytes],
    release: Release,
    n_bytes: int,
) -> str:
    """Return the disclosure of a profile of exact sums.

    Args:
        arrays: The profile's arrays.
        plan: What they sum.
        site: The site's name.
        public_keys: Those of the sites whose profiles make the total, this one too, by name.
        release: The profile's entry in the ledger.
        n_bytes: The size of its file.
    """
    paragraphs = [
        _masks([name for name in public_keys if name != site]),
        f"The keys' fingerprint is {fingerprint(public_keys)}. Compare it with the other sites', "
        "by a way that avoids the server: if they differ, the server could read this profile.",
        _other_content(", what the reply said of its combination, the sites that take part,"),
    ]
    opening = _profile_opening(plan, site)
    table = _fields_table(arrays, MASKED_MEANINGS)
    return _laid_out(opening, table, paragraphs, _WHERE_TABLE_IS, release, n_bytes)


def of_noisy_profile(
    arrays: Mapping[str, Array],
    plan: Plan,
    site: str,
    release: Release,
    n_bytes: int,
    releases: Sequence[Release],
) -> str:
    """Return the disclosure of a profile under ε.

    Args:
        arrays: The profile's arrays.
        plan: What they sum.
        site: The site's name.
        release: The profile's entry in the ledger.
        n_bytes: The size of its file.
        releases: All of the folder's releases, with this one.
    """
    paragraphs = [
        *_guarantee(release, releases),
        _other_content(", what the reply said of its combination,"),
    ]
    opening = _profile_opening(plan, site)
    table = _fields_table(arrays, NOISY_MEANINGS)
    pointers = f"{_WHERE_TABLE_IS}\n{_HOW_TO_READ}"
    return _laid_out(opening, table, paragraphs, pointers, release, n_bytes)


def _pieces(audited: Audit) -> str:
    sizes = audited.piece_sizes
    if not len(sizes):
        return f"It is empty, which says only that the site has too few {audited.unit}."
    members = "donors" if audited.counts_donors else "records"
    return (
        f"It describes {counted(len(sizes), 'piece')}: groups of {sizes.min():,} to "
        f"{sizes.max():,} similar {members}."
    )


def _blur(audited: Audit) -> list[str]:
    """Say what protects an upload without ε, and what does not."""
    member = "donor" if audited.counts_donors else "record"
    clipping = (
        f"Values that stand alone were clipped, and a feature that fewer than {FEW} {member}s have "
        "was left out. "
    )
    if audited.floor < FEWEST_VALUES:
        clipping += (
            f"If the site has fewer than {FEWEST_VALUES} {member}s, such a feature may remain, "
            "with only the noise to hide it. "
        )
    return [
        f"{clipping}Every sum got noise of about one {member}'s worth, which only the "
        "holder of all the records can repeat. So no single value can be read from it, or from its "
        "difference to another release. The pieces' sizes and links are exact.",
        "The closest that any vector comes to a single record is a similarity of "
        f"{audited.closeness:.4f}, where 1 is the record itself. This figure stays at the site.",
        "It is not anonymous, and has no formal guarantee. Someone who already has a record may be "
        "able to tell that it is here. Where all the members of a piece have the same value, it "
        "shows about that value. Many different releases of the same records can be averaged.",
    ]


def _profile_opening(plan: Plan, site: str) -> str:
    text = (
        f"Only this profile leaves the site {site!r}. It describes "
        f"{counted(plan.clusters, 'cluster')} in {counted(len(plan.columns), 'column')}"
    )
    if outcomes := [column.name for column in plan.outcomes]:
        text += f", with the outcomes {listed(outcomes, len(outcomes))}"
    return " ".join([text + ".", *plan.notes])


def _masks(other_sites: Sequence[str]) -> str:
    """Say what protects a profile without ε, and what does not."""
    if not other_sites:
        return "No other site takes part, so the total is this site's own exact figures."
    text = (
        "Apart from the rounded sizes, it is masked with secrets that this site shares with "
        f"{listed(other_sites, len(other_sites))}, and alone it is random numbers. The server can "
        "read only the total of all these sites, which is exact. Its small counts are hidden in "
        "what is published, but not from the server."
    )
    if len(other_sites) == 1:
        text += " The other site can subtract itself from the total."
    return text


def _guarantee(release: Release, releases: Sequence[Release]) -> list[str]:
    """Say what differential privacy promises for a release, and what the folder has spent."""
    epsilon = release.epsilon or 0
    delta = release.delta or 0
    hides_donors = release.unit == "donor"
    hidden = "all the records of any one donor" if hides_donors else "any one record"
    factor = math.exp(min(epsilon, _LARGEST_EXPONENT))

    promise = (
        f"It has differential privacy with ε = {epsilon:g} and δ = {delta:g}. Whether {hidden} "
        "were added to the site's data or removed from it, any conclusion that anyone draws from "
        f"it would be at most {factor:,.3g} times as likely, plus {delta:g}. That holds against "
        "the server too, and whatever else is known. It does not hide what is true of many people "
        "at the site."
    )
    if _is_weak(release):
        promise += " With so large an ε or δ, this promises little."
    if not hides_donors:
        promise += " A person with several records is protected less; see --donor-column."

    source = "The noise comes from the system's secret randomness, and not from the study's seed."
    return [promise, _spending(releases), source]


def _spending(releases: Sequence[Release]) -> str:
    noisy = [release for release in releases if release.epsilon is not None]
    spent = total_spent(releases)
    text = (
        f"This folder's ledger has {len(noisy)} such release(s), which together spend "
        f"ε = {spent.epsilon:g} and δ = {spent.delta:g}."
    )
    if len({release.unit for release in noisy}) > 1:
        text += " Some hide a record and some a donor, so that total holds for neither."
    if len(noisy) < len(releases):
        text += " It also has a release without noise. If that was sent, no guarantee covers it."
    return text


def _is_weak(release: Release) -> bool:
    return (release.epsilon or 0) > _WEAK_EPSILON or (release.delta or 0) > LARGEST_DELTA


def _other_content(more: str) -> str:
    """List the file's attributes: those that every file has, and `more`."""
    return (
        f"Besides these fields it holds the site's name, the study's fingerprint{more} and the "
        "format's name, version and checksum: no ids, rows or paths."
    )


def _fields_table(arrays: Mapping[str, Array], meanings: Mapping[str, str]) -> str:
    """Lay out a line for each array. One whose meaning is unknown is an error."""
    rows = [("field", "shape", "what it says")]
    for name, array in arrays.items():
        rows.append((name, " × ".join(map(str, array.shape)), meanings[name]))
    name_width = max(len(name) for name, _, _ in rows)
    shape_width = max(len(shape) for _, shape, _ in rows)
    return "\n".join(
        f"  {name:{name_width}}  {shape:{shape_width}}  {meaning}" for name, shape, meaning in rows
    )


def _laid_out(
    opening: str,
    table: str,
    paragraphs: Sequence[str],
    pointers: str,
    release: Release,
    n_bytes: int,
) -> str:
    """Join the parts in this order, wrap the prose, and end with what identifies the file."""
    identity = [
        f"  study    {release.study}",
        f"  size     {n_bytes:,} bytes",
        f"  SHA-256  {release.digest}",
    ]
    parts = [
        textwrap.fill(opening, _LINE_WIDTH),
        table,
        *(textwrap.fill(paragraph, _LINE_WIDTH) for paragraph in paragraphs),
        pointers,
        "\n".join(identity),
    ]
    return "\n\n".join(parts) + "\n"


def warn_of_release(release: Release, releases_before: Sequence[Release]) -> None:
    """Warn if a release could be compared with earlier ones, or if its guarantee is weak."""
    different = [
        other
        for other in releases_before
        if other.file == release.file and other.digest != release.digest
    ]
    if different and release.file == EXACT_PROFILE:
        warn(
            f"this profile differs from {len(different)} made here before. Whoever has both totals "
            "can subtract them: if an earlier one has left the site, get approval before sending "
            "this"
        )
    elif different and release.epsilon is None:
        warn(
            f"this upload differs from {len(different)} made here before, because the data or the "
            "settings changed. Two releases can be compared, and many can be averaged, which wears "
            "the blur down: if an earlier one has left the site, get approval before sending this"
        )
    if _is_weak(release):
        warn(
            f"the study's ε = {release.epsilon:g} with δ = {release.delta:g} promises little; "
            f"ask for an ε up to {_WEAK_EPSILON} and a δ up to {LARGEST_DELTA:g} before sending"
        )


def warn_of_upload(audited: Audit) -> None:
    """Warn if an upload is empty, or if one of its vectors is almost a single record."""
    if not len(audited.piece_sizes):
        warn(f"the site has fewer than {audited.floor} {audited.unit}, so its upload is empty")
    if audited.closeness > _NEAR_COPY:
        warn(
            f"a vector is almost a single record (similarity {audited.closeness:.4f}); look for "
            "near-copies among the records, or raise --min-cluster-size"
        )
