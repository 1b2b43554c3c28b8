"""Random streams that depend on what they are for, never on the order of the work."""

import hashlib
import json

import numpy as np


def stream(seed: int, purpose: str, name: str = "") -> np.random.Generator:
    """The generator for one purpose on one device; `name` is empty for the server."""
    digest = hashlib.sha256(json.dumps([int(seed), purpose, name]).encode()).digest()
    return np.random.Generator(np.random.PCG64(np.frombuffer(digest, "<u4", 4)))
