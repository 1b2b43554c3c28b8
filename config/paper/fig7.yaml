# Fig. 7: accuracy over the channel's noise and the number of devices. All noise levels share one
# round of local clustering.
experiments:
  fig7:
    description: "Fig. 7: 20 subspaces, of which each device holds 3, with 50 points each."
    data: {source: synthetic, subspaces: 20, subspace_dim: 5, ambient_dim: 20}
    partition: {scheme: classes, classes_per_device: 3, points_per_class: 50}
    methods:
      fed-sc-ssc: {method: fed-sc, central: ssc}
      fed-sc-tsc: {method: fed-sc, central: tsc}
    sweep:
      partition.devices: [200, 500, 1000, 2000]
      methods.fed-sc-ssc.channel_noise: &deltas [0, 0.003, 0.01, 0.03, 0.1]
      methods.fed-sc-tsc.channel_noise: *deltas
    seeds: [0, 1, 2]
