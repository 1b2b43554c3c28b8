"""The two messages of a round and the two states that stay put. Each is a few named arrays."""

from typing import Any

from numpy.typing import NDArray


class Upload(dict[str, NDArray[Any]]):
    """All that leaves a device. Every method sends `vectors`, float32 (count, features)."""


class Reply(dict[str, NDArray[Any]]):
    """All that the server tells a device. Every method sends `labels`, one for each piece.

    An array that is the same for all devices should be one object, which is then stored once.
    """


class LocalState(dict[str, NDArray[Any]]):
    """What a device keeps. `pieces` gives each point's local cluster, or -1.

    A method with a local graph adds `edges` and `weights`, and `nodes`, each point's node or -1.
    """


class ServerState(dict[str, NDArray[Any]]):
    """What the server keeps. `labels` has the cluster of every piece, in order of device name.

    A method with a graph adds `edges` and `weights`, and `nodes`, each piece's node or -1.
    """
