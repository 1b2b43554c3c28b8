executor: slurm
# The most jobs queued or running at once.
jobs: 200
# Two retries ask for twice the memory and three times the run time each. A third gives up on the
# steps that still do not fit, so that the other trials of their job go on.
retries: 3
# Shared file systems can take a while to show another node's files.
latency-wait: 60
# For downloads and publishing, which run on the submit host.
local-cores: 2
# Not every cluster keeps the accounting database that sacct needs.
slurm-status-command: squeue
