# A fedsc study. Give every party this same file; any change makes it another study.
format_version: 3
method: fed-sc-plus
settings:
  n_clusters: 2
  kind: table
  batch: auto
  min_cluster_size: 10
  reply: prototypes
  epsilon: null
  delta: 1.0e-06
  bounds: null
preprocess: none
seed: 0
features:
- age
- pulse
- creatinine
- sex=F
- sex=M
columns:
- name: id
  role: id
- name: age
  unit: years
  low: 0.0
  high: 110.0
- name: pulse
  unit: /min
  low: 20.0
  high: 220.0
- name: creatinine
  unit: mg/dL
  low: 0.05
  high: 20.0
  missing:
  - '-99'
  transform: log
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
