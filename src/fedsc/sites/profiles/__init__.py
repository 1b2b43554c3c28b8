"""A site's profile of its clusters, and the Table 1 that the server pools from them."""
