# A fedsc study. Give every party this same file; any change makes it another study.
format_version: 1
method: fed-sc-plus
settings:
  n_clusters: 3
  min_cluster_size: 10
  reply: prototypes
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
