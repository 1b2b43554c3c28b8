# A fedsc study. Give every party this same file; any change makes it another study.
format_version: 3
method: fed-sc-plus
settings:
  n_clusters: 2
  kind: table
  batch: auto
  min_cluster_size: 10
  reply: prototypes
  epsilon: 500.0
  delta: 1.0e-06
  bounds: null
preprocess: none
seed: 0
features:
- age
- pulse
- sex=F
- sex=M
columns:
- name: id
  role: id
- name: age
  unit: years
  low: 18.0
  high: 100.0
- name: pulse
  unit: /min
  low: 40.0
  high: 160.0
- name: sex
  type: category
  levels:
  - F
  - M
- name: died
  role: outcome
  type: category
  levels:
  - 'no'
  - 'yes'
- name: kind
  role: label
