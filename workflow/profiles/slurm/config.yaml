executor: slurm
# The most jobs queued or running at once.
jobs: 200
# Each retry asks for twice the memory and three times the run time.
retries: 2
# Shared file systems can take a while to show another node's files.
latency-wait: 60
# Trivial steps run on the submit host, but never more than this many at once.
local-cores: 2
# Not every cluster keeps the accounting database that sacct needs.
slurm-status-command: squeue
