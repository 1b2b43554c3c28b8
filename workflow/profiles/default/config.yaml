# One failing job does not stop the others.
keep-going: true
# The default scheduler solves an integer program, which stalls on large sweeps.
scheduler: greedy
# Files appear whole or not at all, so one that exists after a crash is good.
ignore-incomplete: true
# fedsc has a lock of its own, which it can clear after a crash.
nolock: true
quiet: [host, reason]
