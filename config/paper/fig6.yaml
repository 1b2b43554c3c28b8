# Fig. 6: Fed-SC beside the centralized methods.
experiments:
  fig6:
    description: "Fig. 6: 50 subspaces, of which each device holds 3, with 50 points each."
    data: {source: synthetic, subspaces: 50, subspace_dim: 5, ambient_dim: 20}
    partition: {scheme: classes, classes_per_device: 3, points_per_class: 50}
    methods:
      fed-sc-ssc: {method: fed-sc, central: ssc}
      fed-sc-tsc: {method: fed-sc, central: tsc}
      ssc: {method: ssc}
      ssc-omp: {method: ssc-omp}
      ensc: {method: ensc}
      tsc: {method: tsc}
      nsn: {method: nsn}
    sweep: {partition.devices: [100, 200, 400, 800]}
    seeds: [0, 1, 2]
    plot: [acc, nmi, conn_mean, time_sequential]
