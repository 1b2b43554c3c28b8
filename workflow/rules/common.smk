import sys

from fedsc.sweep.snakefile import Wiring

# There is no `configfile:` here, because it would merge the demonstration into a user's config.
wiring = Wiring(workflow, config)
JOB = wiring.job_command()
PUBLISH = [sys.executable, "-P", "-m", "fedsc.sweep.publish"]
ENVIRONMENT = "../../envs/fedsc.yaml"


# Jobs on other machines read the plan that this names, rather than work it out again.
envvars:
    "FEDSC_PLAN",


wildcard_constraints:
    key="[a-z0-9-]+",
    batch=r"\d+-\d+",
