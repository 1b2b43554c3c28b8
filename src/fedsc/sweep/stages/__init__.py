"""One module for each stage, named as its folder under `results/`. Each has:

VERSION   raised with any change that can alter a result, so that its steps run again
plan      adds a trial's step: what it depends on, reads and writes, and what it will cost
run       does one batch of such a step
preload   optionally, imports and compiles what `run` will need, so that no timing includes it
"""

import pkgutil

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
