# Table III: all methods on 400 devices of 2 to 4 classes. The time limit is the paper's one day.
# Published values: Xie et al., 2023. Their times are from other hardware.
experiments:
  table3-emnist:
    description: "Table III: EMNIST, scattering features."
    data: {source: emnist, split: byclass}
    features: scattering
    partition: {scheme: classes, devices: 400, classes_per_device: [2, 4], points_per_class: 50}
    methods: &methods
      fed-sc-plus: {method: fed-sc-plus}
      fed-sc-ssc: {method: fed-sc, central: ssc, local_clusters: max_classes, subspace_dim: 1}
      fed-sc-tsc: {method: fed-sc, central: tsc, local_clusters: max_classes, subspace_dim: 1}
      k-fed: {method: k-fed, unit_length: false}
      k-fed-unit: {method: k-fed}
      k-fed-pca-10: {method: k-fed, unit_length: false, pca: 10}
      k-fed-pca-100: {method: k-fed, unit_length: false, pca: 100}
      ssc: {method: ssc, time_limit: 86400}
      ssc-omp: {method: ssc-omp, time_limit: 86400}
      ensc: {method: ensc, time_limit: 86400}
      tsc: {method: tsc, time_limit: 86400}
      nsn: {method: nsn, time_limit: 86400}
    seeds: [0, 1, 2]
    plot: [acc, time_sequential]
    published:
      - {method: fed-sc-ssc, acc: 85.77, nmi: 88.28, conn_mean: 0.0019, time_sequential: 262.83}
      - {method: fed-sc-tsc, acc: 86.17, nmi: 87.00, conn_mean: 0.0186, time_sequential: 237.31}
      - {method: k-fed, acc: 56.68, nmi: 67.18, time_sequential: 16.00}
      - {method: k-fed-pca-10, acc: 11.47, nmi: 31.23, time_sequential: 7.95}
      - {method: k-fed-pca-100, acc: 11.64, nmi: 31.28, time_sequential: 16.18}
      - {method: ssc-omp, acc: 56.17, nmi: 70.26, conn_mean: 0.000, time_sequential: 12943.46}
      - {method: ensc, acc: 60.83, nmi: 74.00, conn_mean: 0.0317, time_sequential: 29459.42}
      - {method: tsc, acc: 49.04, nmi: 66.92, conn_mean: 0.0131, time_sequential: 2511.73}
      - {method: nsn, acc: 41.68, nmi: 63.82, conn_mean: 0.1571, time_sequential: 8117.37}

  table3-coil100:
    description: "Table III: COIL-100, with reuse and jitter."
    data: {source: coil100}
    partition: {scheme: classes, devices: 400, classes_per_device: [2, 4], points_per_class: 50,
                reuse: true, jitter: 0.5}
    methods: &coil-methods
      <<: *methods
      # These images are so alike that each further pick of OMP is more likely wrong than right.
      ssc-omp: {method: ssc-omp, n_neighbors: 2, time_limit: 86400}
      # Not in the paper: each image's own mean is taken off first.
      ssc-omp-centred: {method: ssc-omp, n_neighbors: 2, centre: true, time_limit: 86400}
    seeds: [0, 1, 2]
    plot: [acc, time_sequential]
    published:
      - {method: fed-sc-ssc, acc: 74.43, nmi: 85.09, conn_mean: 0.0104, time_sequential: 96.65}
      - {method: fed-sc-tsc, acc: 57.54, nmi: 75.24, conn_mean: 0.0579, time_sequential: 78.12}
      - {method: k-fed, acc: 31.52, nmi: 52.05, time_sequential: 3.03}
      - {method: k-fed-pca-10, acc: 8.59, nmi: 26.18, time_sequential: 1.44}
      - {method: k-fed-pca-100, acc: 8.43, nmi: 26.44, time_sequential: 3.64}
      - {method: ssc, acc: 45.25, nmi: 71.93, conn_mean: 0.0006, time_sequential: 31676.33}
      - {method: ssc-omp, acc: 41.17, nmi: 68.26, conn_mean: 0.0118, time_sequential: 1616.64}
      - {method: ensc, acc: 51.55, nmi: 76.91, conn_mean: 0.0324, time_sequential: 3842.41}
      - {method: tsc, acc: 53.06, nmi: 78.99, conn_mean: 0.1859, time_sequential: 809.27}
      - {method: nsn, acc: 30.46, nmi: 46.97, conn_mean: 0.4280, time_sequential: 1765.18}

  # Not in the paper. With reuse, devices share source images, which flatters every method.
  table3-coil100-no-reuse:
    description: "COIL-100 with each image on one device only, and no jitter."
    data: {source: coil100}
    partition: {scheme: classes, devices: 100, classes_per_device: [2, 4], points_per_class: 50}
    methods: *coil-methods
    seeds: [0, 1, 2]
