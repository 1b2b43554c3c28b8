"""Where the workflow, its environment and the shipped configs are."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries them inside the package; in a checkout they are at the root.
ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
SNAKEFILE = ROOT / "workflow" / "Snakefile"
PROFILES = ROOT / "workflow" / "profiles"
CONFIGS = ROOT / "config"
# What `fedsc init` copies, and where to.
STARTER = {CONFIGS: "config", PROFILES: "profiles", ROOT / "workflow" / "starter": ""}

OWN_CONFIG = Path("config/config.yaml")


def snakefile() -> str:
    """The workflow's path, for Snakemake's `module` or `include`."""
    return str(SNAKEFILE)


def default_config() -> Path:
    """The working directory's own config if it has one, or else the shipped demonstration."""
    return OWN_CONFIG if OWN_CONFIG.exists() else CONFIGS / "config.yaml"
