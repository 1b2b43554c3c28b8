"""What a user can set. All else adapts to the data."""

from typing import ClassVar, Literal

from pydantic import Field

from fedsc.federation.method import FederatedSettings
from fedsc.schema import Count


class FedSCPlusSettings(FederatedSettings):
    server_keys: ClassVar = FederatedSettings.server_keys | {"reply"}

    n_clusters: Count | Literal["auto"] | None = Field(  # type: ignore[assignment]
        None,
        description="Number of clusters, or `auto` to estimate it at the server. In a config it "
        "defaults to the classes drawn.",
    )
    min_cluster_size: int = Field(
        10,
        ge=3,
        description="No piece that a device describes has fewer distinct points, or donors.",
    )
    reply: Literal["prototypes", "labels"] = Field(
        "prototypes",
        description="`prototypes` sends every device a pooled description of each cluster. "
        "`labels` sends only the labels of its own pieces, at some cost in accuracy.",
    )
