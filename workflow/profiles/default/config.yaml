# One failing trial does not stop the others.
keep-going: true
# The default scheduler solves an integer program, which stalls on large sweeps.
scheduler: greedy
# A result's name holds a hash of its settings, inputs and code, so no other trigger is needed.
rerun-triggers: mtime
# Outputs appear whole or not at all, so one that exists after a crash is good.
ignore-incomplete: true
quiet: [rules, host, reason]
