"""The values that were chosen by experiment. benchmarks/accuracy/ablation.py varies them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    # On a device
    most_skewness: float = 1.0  # of a table's column, beyond which it is logged
    blur: float = 1.0  # in records' worth
    device_axes: int = 30
    # Of the homogeneous coordinate, from one number of records to another.
    device_heights: tuple[tuple[int, int], tuple[float, float]] = (400, 1200), (1, 3)
    neighbours: int = 10
    gamma: float = 3.0  # so that a signal is explained by a few close ones, and its noise by none
    l1_ratio: float = 0.3
    most_in_graph: int = 20_000  # records; the others hang on to their nearest
    most_parts: int = 48  # of one spectral cut; more are reached by cutting the parts again
    piece_growth: float = 1.0  # times the kind's own size of a piece

    alike_level: float = 0.05  # of the test that the devices' means differ at all

    # The server's graph of pieces
    link_weight: float = 1.5  # of all links, against all of the graph
    linked_pieces: float = 4  # of a cluster on each alike device, for the links to weigh in full
    span_link_weight: float = 0.5  # a span, unlike a mean, already describes all of its class
    faint_links: float = 0.3  # a piece's sum of roots of links, below which they weigh less
    link_metric: bool = True  # whiten by the differences between linked pieces
    pieces_per_axis: int = 10  # at least, where devices are alike
    pieces_per_neighbour: int = 30
    height: float = 0.7  # of the homogeneous coordinate
    other_devices_only: bool = True  # a device's pieces share its batch effects, and have links
    refits: int = 2  # of the devices' shifts to the clusters

    # The mixture
    starts: int = 30
    # The independent records that a piece is worth. At 1, small devices' classes melt together.
    piece_evidence: float = 3.0
    likelihood_tie: float = 0.15  # of a record; runs this close to the likeliest count as equal
    variance_pooling: float = 0.5  # how far a class's variances are pulled to the common ones
    most_unprojected: int = 40  # numbers; more are cut to their principal axes

    # Choosing between candidates. Margins are in modularity.
    scatter_weight: float = 0.3  # of the logarithm of the pieces' scatter about their clusters
    mixture_margin: float = 0.12  # by which the mixture must beat the graph on principal axes
    # For a batch correction, from one asymmetry of the centred devices' agreement to another.
    shift_margins: tuple[tuple[float, float], tuple[float, float]] = (0.02, 0.1), (0.35, 0.03)
    wide_gap: float = 1.4  # between clusters, over the widest within one
    clean_cut: float = 0.02  # share of the edges between subspaces
    blob_scatter: float = 0.3  # of the pieces' means, left about the spans' clusters, for blobs
    span_lead: float = 2 / 3  # of the edges that the means cut, which spans must stay below

    # `auto`: of modularity, the silhouette, the devices' modularity, the eigengap and -log L
    count_weights: tuple[float, ...] = 0.5, 2, 0.5, 0.5, 0.1
    class_cost: float = 0.3  # with categories: the log-likelihood that a class must add to a record
    clean_eigengap: float = 0.3  # from which subspaces are counted by it alone

    # Labelling by the graph's clusters
    sharpness: float = 18.0  # turns whitened cosines into log-probabilities
    piece_vote: float = 0.15  # against a record's own scores
    walk: tuple[float, int] = 0.7, 8  # the neighbours' weight, and the steps
    private_walk: tuple[float, int] = 0.9, 20  # the prototypes are noisy, and the graph is not
