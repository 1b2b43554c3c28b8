"""Arrays in, arrays out: the lasso, affinity graphs, spectral clustering, subspaces."""
