# Table IV: the federated methods against the classes on a device, with at most 400 points on each.
# Published values: Xie et al., 2023.
experiments:
  table4-emnist:
    description: "Table IV: EMNIST, scattering features."
    data: {source: emnist, split: byclass}
    features: scattering
    partition: {scheme: classes, devices: 400, points_per_class: 50, points_per_device: 400}
    methods: &methods
      fed-sc-plus: {method: fed-sc-plus}
      fed-sc-ssc: {method: fed-sc, central: ssc, local_clusters: max_classes, subspace_dim: 1}
      fed-sc-tsc: {method: fed-sc, central: tsc, local_clusters: max_classes, subspace_dim: 1}
      k-fed: {method: k-fed, unit_length: false}
      k-fed-unit: {method: k-fed}
      k-fed-pca-10: {method: k-fed, unit_length: false, pca: 10}
      k-fed-pca-100: {method: k-fed, unit_length: false, pca: 100}
    sweep: {partition.classes_per_device: [2, 4, 6, 8, 10]}
    seeds: [0, 1, 2]
    published:
      - {method: fed-sc-ssc, partition.classes_per_device: 2, acc: 88.96}
      - {method: fed-sc-ssc, partition.classes_per_device: 4, acc: 82.74}
      - {method: fed-sc-ssc, partition.classes_per_device: 6, acc: 75.58}
      - {method: fed-sc-ssc, partition.classes_per_device: 8, acc: 72.66}
      - {method: fed-sc-ssc, partition.classes_per_device: 10, acc: 69.76}
      - {method: fed-sc-tsc, partition.classes_per_device: 2, acc: 86.03}
      - {method: fed-sc-tsc, partition.classes_per_device: 4, acc: 81.37}
      - {method: fed-sc-tsc, partition.classes_per_device: 6, acc: 71.95}
      - {method: fed-sc-tsc, partition.classes_per_device: 8, acc: 69.24}
      - {method: fed-sc-tsc, partition.classes_per_device: 10, acc: 65.57}
      - {method: k-fed, partition.classes_per_device: 2, acc: 67.70}
      - {method: k-fed, partition.classes_per_device: 4, acc: 57.25}
      - {method: k-fed, partition.classes_per_device: 6, acc: 46.56}
      - {method: k-fed, partition.classes_per_device: 8, acc: 38.19}
      - {method: k-fed, partition.classes_per_device: 10, acc: 25.29}
      - {method: k-fed-pca-10, partition.classes_per_device: 2, acc: 13.41}
      - {method: k-fed-pca-10, partition.classes_per_device: 4, acc: 9.02}
      - {method: k-fed-pca-10, partition.classes_per_device: 6, acc: 7.62}
      - {method: k-fed-pca-10, partition.classes_per_device: 8, acc: 7.82}
      - {method: k-fed-pca-10, partition.classes_per_device: 10, acc: 7.14}
      - {method: k-fed-pca-100, partition.classes_per_device: 2, acc: 13.13}
      - {method: k-fed-pca-100, partition.classes_per_device: 4, acc: 9.39}
      - {method: k-fed-pca-100, partition.classes_per_device: 6, acc: 7.93}
      - {method: k-fed-pca-100, partition.classes_per_device: 8, acc: 7.61}
      - {method: k-fed-pca-100, partition.classes_per_device: 10, acc: 7.19}

  table4-coil100:
    description: "Table IV: COIL-100, with reuse and jitter."
    data: {source: coil100}
    partition: {scheme: classes, devices: 400, points_per_class: 50, points_per_device: 400,
                reuse: true, jitter: 0.5}
    methods: *methods
    sweep: {partition.classes_per_device: [2, 4, 6, 8, 10]}
    seeds: [0, 1, 2]
    published:
      - {method: fed-sc-ssc, partition.classes_per_device: 2, acc: 82.07}
      - {method: fed-sc-ssc, partition.classes_per_device: 4, acc: 72.44}
      - {method: fed-sc-ssc, partition.classes_per_device: 6, acc: 49.15}
      - {method: fed-sc-ssc, partition.classes_per_device: 8, acc: 45.83}
      - {method: fed-sc-ssc, partition.classes_per_device: 10, acc: 39.31}
      - {method: fed-sc-tsc, partition.classes_per_device: 2, acc: 75.33}
      - {method: fed-sc-tsc, partition.classes_per_device: 4, acc: 66.54}
      - {method: fed-sc-tsc, partition.classes_per_device: 6, acc: 47.99}
      - {method: fed-sc-tsc, partition.classes_per_device: 8, acc: 44.48}
      - {method: fed-sc-tsc, partition.classes_per_device: 10, acc: 38.09}
      - {method: k-fed, partition.classes_per_device: 2, acc: 37.08}
      - {method: k-fed, partition.classes_per_device: 4, acc: 25.56}
      - {method: k-fed, partition.classes_per_device: 6, acc: 19.60}
      - {method: k-fed, partition.classes_per_device: 8, acc: 19.12}
      - {method: k-fed, partition.classes_per_device: 10, acc: 17.88}
      - {method: k-fed-pca-10, partition.classes_per_device: 2, acc: 10.78}
      - {method: k-fed-pca-10, partition.classes_per_device: 4, acc: 7.01}
      - {method: k-fed-pca-10, partition.classes_per_device: 6, acc: 5.40}
      - {method: k-fed-pca-10, partition.classes_per_device: 8, acc: 5.56}
      - {method: k-fed-pca-10, partition.classes_per_device: 10, acc: 5.61}
      - {method: k-fed-pca-100, partition.classes_per_device: 2, acc: 11.40}
      - {method: k-fed-pca-100, partition.classes_per_device: 4, acc: 7.08}
      - {method: k-fed-pca-100, partition.classes_per_device: 6, acc: 5.54}
      - {method: k-fed-pca-100, partition.classes_per_device: 8, acc: 5.84}
      - {method: k-fed-pca-100, partition.classes_per_device: 10, acc: 5.47}
