# The demonstration: it needs no network. README.md, beside this file, explains every key.
experiments:
  synthetic:
    description: 20 five-dimensional subspaces in R^20; each device holds two of them.
    data: {source: synthetic, subspaces: 20, subspace_dim: 5, ambient_dim: 20}
    partition: {scheme: classes, devices: 400, classes_per_device: 2, points_per_class: 50}
    methods:
      fed-sc-plus: {method: fed-sc-plus}
      # On clean data each device can estimate its own cluster count and dimensions.
      fed-sc-ssc: {method: fed-sc, central: ssc}
      fed-sc-tsc: {method: fed-sc, central: tsc}
      k-fed: {method: k-fed}
    seeds: [0, 1]

  digits:
    description: scikit-learn's handwritten digits; each device holds two or three of the ten.
    data: {source: digits}
    partition: {scheme: classes, devices: 30, classes_per_device: [2, 3], points_per_class: 50}
    methods:
      fed-sc-plus: {method: fed-sc-plus}
      # On real data Fed-SC must be told the most classes on a device, and works best with d = 1.
      fed-sc-ssc: {method: fed-sc, central: ssc, local_clusters: max_classes, subspace_dim: 1}
      fed-sc-tsc: {method: fed-sc, central: tsc, local_clusters: max_classes, subspace_dim: 1}
      k-fed: {method: k-fed}
    seeds: [0, 1]
    # To vary a setting, list its values under its dotted key:
    # sweep: {partition.devices: [10, 20, 30]}
