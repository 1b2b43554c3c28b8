"""Made-up patients with sepsis, as five hospitals might export them. No real person is in them."""

import numpy as np

# Each hospital's patients, and its shares of the three phenotypes. The last is not in the study.
HOSPITALS = {
    "ashford": (620, (0.50, 0.30, 0.20)),
    "brookside": (480, (0.35, 0.40, 0.25)),
    "carlton": (540, (0.45, 0.20, 0.35)),
    "dunmore": (360, (0.40, 0.35, 0.25)),
    "new/eastvale": (400, (0.42, 0.33, 0.25)),
}
DECLARATION = """\
name,role,type,levels,unit,low,high,missing,transform,blank,title,time,adjust
patient_id,id,,,,,,,,,,,
age,feature,number,,years,18,105,,,,Age,,yes
sex,feature,category,female|male,,,,,,,Sex,,yes
diabetes,feature,category,no|yes,,,,,,,Diabetes,,
infection,feature,category,abdomen|lung|skin|urine,,,,,,,Source of infection,,
heart_rate,feature,number,,/min,30,200,,,,Heart rate,,
systolic_bp,feature,number,,mmHg,40,220,,,,Systolic pressure,,
temperature,feature,number,,°C,33,43,,,,Temperature,,
creatinine,feature,number,,mg/dL,0.1,25,,log,,Creatinine,,
crp,feature,number,,mg/L,1,2000,,log,,C-reactive protein,,
lactate,feature,number,,mmol/L,0.1,40,,log,,Lactate,,
albumin,feature,number,,g/dL,0.5,6,-99,,,Albumin,,
cancer,describe,category,no|yes,,,,,,no,Cancer,,yes
stay_days,outcome,number,,days,0,365,,,,Stay in hospital,,
ventilated,outcome,category,no|yes,,,,,,,Ventilation,,
followup_days,time,number,,days,0,730,,,,Follow-up,,
died,outcome,category,no|yes,,,,,,,Death,followup_days,
"""

# For the mild, the renal and the shocked: a number's means, its deviation and its decimals.
_NORMAL = {
    "age": ((52, 76, 63), 10, 0),
    "heart_rate": ((88, 92, 122), 11, 0),
    "systolic_bp": ((128, 132, 88), 14, 0),
    "temperature": ((37.8, 37.1, 38.7), 0.6, 1),
    "albumin": ((3.8, 3.2, 2.6), 0.35, 1),
}
_SKEWED = {  # medians, and the deviation of the logarithm
    "creatinine": ((0.9, 2.8, 1.5), 0.3, 2),
    "crp": ((18, 50, 170), 0.65, 0),
    "lactate": ((1.2, 1.6, 4.2), 0.35, 1),
    "stay_days": ((4, 9, 13), 0.5, 0),
}
_WORDS = {
    "sex": (("female", "male"), ((0.55, 0.45), (0.45, 0.55), (0.4, 0.6))),
    "diabetes": (("No", "Yes"), ((0.88, 0.12), (0.45, 0.55), (0.75, 0.25))),
    "infection": (
        ("abdomen", "lung", "skin", "urine"),
        ((0.1, 0.4, 0.3, 0.2), (0.1, 0.2, 0.1, 0.6), (0.45, 0.4, 0.05, 0.1)),
    ),
    "ventilated": (("No", "Yes"), ((0.96, 0.04), (0.85, 0.15), (0.62, 0.38))),
    "cancer": (("", "Y"), ((0.92, 0.08), (0.75, 0.25), (0.8, 0.2))),
}
# The hazard of death falls with the root of time, and rises with age and cancer.
_HAZARDS, _PER_YEAR_OF_AGE, _WITH_CANCER = (0.009, 0.013, 0.045), 0.03, 0.6


def exports() -> dict[str, str]:
    """Each hospital's file."""
    return {name: _export(name, seed) for seed, name in enumerate(HOSPITALS)}


def _export(hospital: str, seed: int) -> str:
    rng, (size, shares) = np.random.default_rng(seed), HOSPITALS[hospital]
    types = rng.choice(3, size, p=shares)
    start = hospital.rpartition("/")[2][:3].upper()
    cells = {"patient_id": [f"{start}-{number:04}" for number in range(1, size + 1)]}
    for name, (middles, deviation, decimals) in (_NORMAL | _SKEWED).items():
        middle, noise = (
            np.take(middles, types),
            rng.normal(0, deviation, size).clip(-3 * deviation, 2.8 * deviation),
        )
        values = middle * np.exp(noise) if name in _SKEWED else middle + noise
        cells[name] = [f"{value:.{decimals}f}" for value in values]
    for name, (words, chances) in _WORDS.items():
        cells[name] = [rng.choice(words, p=chances[own]) for own in types]
    cells |= _follow_up(types, cells, rng)

    # What real exports have: gaps, a code for them, a detection limit, and each site's own habits.
    for name, share, text in (("lactate", 0.15, ""), ("crp", 0.05, "NA"), ("albumin", 0.1, "-99")):
        cells[name] = [text if rng.random() < share else cell for cell in cells[name]]
    cells["crp"] = ["<5" if cell in tuple("1234") else cell for cell in cells["crp"]]
    if hospital == "brookside":
        cells["diabetes"] = ["TRUE" if cell == "Yes" else "FALSE" for cell in cells["diabetes"]]
        cells["sex"] = [cell.title() for cell in cells["sex"]]
    if hospital == "dunmore":
        del cells["lactate"]
    names = [name for line in DECLARATION.splitlines() if (name := line.split(",")[0]) in cells]
    rows = [names, *zip(*(cells[name] for name in names), strict=True)]
    text = "".join(",".join(row) + "\n" for row in rows)
    return text.replace(",", ";").replace(".", ",") if hospital == "carlton" else text


def _follow_up(
    types: np.ndarray, cells: dict[str, list[str]], rng: np.random.Generator
) -> dict[str, list[str]]:
    """Patients joined over a year and a half, and the study ended half a year later."""
    ages, has_cancer = np.array(cells["age"], float), np.array(cells["cancer"]) == "Y"
    risks = np.exp(_PER_YEAR_OF_AGE * (ages - 60) + _WITH_CANCER * has_cancer)
    deaths = np.ceil(rng.exponential(1 / (np.take(_HAZARDS, types) * risks)) ** 2)
    ends = rng.integers(180, 731, len(types))
    return {
        "followup_days": [f"{days:.0f}" for days in np.minimum(deaths, ends)],
        "died": np.where(deaths <= ends, "Yes", "No").tolist(),
    }
