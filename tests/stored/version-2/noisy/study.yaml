# A fedsc study. Give every party this same file; any change makes it another study.
format_version: 2
method: fed-sc-plus
settings:
  n_clusters: 2
  kind: embedding
  batch: auto
  min_cluster_size: 10
  reply: prototypes
  epsilon: 500.0
  delta: 1.0e-06
  bounds: null
preprocess: none
seed: 0
features:
- f0
- f1
- f2
- f3
- f4
- f5
- f6
- f7
- f8
