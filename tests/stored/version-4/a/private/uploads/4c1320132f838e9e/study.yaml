# A fedsc study. Give every party this same file; any change makes it another study.
# checksum: 1efcc54fe10866eec7a736476ce385c867baf344f0965b16418b545756484b35
format_version: 4
method: fed-sc-plus
settings:
  n_clusters: 2
  kind: table
  batch: null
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
- sex=F
- sex=M
columns:
- name: id
  role: id
- name: age
  unit: years
  low: 18.0
  high: 100.0
  title: Age
  adjust: true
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
  title: Death
  time: days
- name: kind
  role: label
- name: days
  role: time
  unit: days
  low: 0
  high: 30.0
- name: smoker
  role: describe
  type: category
  levels:
  - 'no'
  - 'yes'
  blank: 'no'
