"""What a paper says about the clusters: Table 1, survival, effects, and the fit of each number.

Every finding follows from sums over the sites, so no site's own figures are ever needed.

1. `plan` fixes what is summed, from the declared columns and the server's reply. `grids` has the
   values on which quartiles and times are counted.
2. A site gathers its labelled records in a `cohort`, and makes its `sums`.
3. The sums are added up. Across real sites they travel masked: see `sites.masking`.
4. The total becomes `results`, in which whatever rests on few people is hidden (`small_cells`).

`table1`, `survival`, `effects` and `fit` each have both halves of one finding: what a site adds,
and what the total gives. `exact` calls them. Under ε, `private` takes their place.
"""
