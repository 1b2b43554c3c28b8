# Fig. 5: accuracy over the number of subspaces, L, and the share of them on a device, L'/L.
# With 20 points of each class, this grid runs from success to failure.
experiments:
  fig5:
    description: "Fig. 5: 400 devices, 20 points of each class on a device."
    data: {source: synthetic, subspace_dim: 5, ambient_dim: 20}
    partition: {scheme: classes, devices: 400, points_per_class: 20}
    methods:
      fed-sc-ssc: {method: fed-sc, central: ssc, max_local_clusters: 60}
      fed-sc-tsc: {method: fed-sc, central: tsc, max_local_clusters: 60}
    sweep:
      data.subspaces: [10, 20, 30, 40, 50]
      partition.class_share: [0.1, 0.2, 0.4, 0.7, 1.0]
    seeds: [0, 1, 2]
