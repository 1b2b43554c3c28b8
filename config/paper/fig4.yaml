# Fig. 4: accuracy against the number of devices, for three degrees of heterogeneity.
experiments:
  fig4:
    description: "Fig. 4: 20 five-dimensional subspaces in R^20, 50 points of each class on a device."
    data: {source: synthetic, subspaces: 20, subspace_dim: 5, ambient_dim: 20}
    partition: {scheme: classes, points_per_class: 50}
    methods:
      fed-sc-ssc: {method: fed-sc, central: ssc}
      fed-sc-tsc: {method: fed-sc, central: tsc}
      k-fed: {method: k-fed}
    cases:
      IID: {partition.classes_per_device: 20}
      Non-IID-10: {partition.classes_per_device: 10}
      Non-IID-2: {partition.classes_per_device: 2}
    sweep: {partition.devices: [200, 400, 600, 1000, 1400, 2000]}
    seeds: [0, 1, 2]
    plot: [acc, nmi]
