# Fed-SC+ beside Fed-SC and k-FED on the same shards. Both are told the most classes on a device.
#   fedsc run benchmarks/accuracy/fed_sc_plus.yaml --directory DIR     with the .npz files in DIR/data
experiments:
  coil100:
    data: {source: file, path: data/coil100.npz}
    partition: {scheme: classes, devices: 100, classes_per_device: [2, 4], points_per_class: 50}
    methods: &methods
      fed-sc-plus: {method: fed-sc-plus, kind: signal}
      labels: {method: fed-sc-plus, kind: signal, reply: labels}
      auto: {method: fed-sc-plus, kind: signal, n_clusters: auto}
      fed-sc: {method: fed-sc, local_clusters: max_classes, subspace_dim: 1}
      k-fed: {method: k-fed, local_clusters: max_classes}
    cases:
      reuse-400: {partition.devices: 400, partition.reuse: true, partition.jitter: 0.5}
      reuse-200-ten-classes:
        partition.devices: 200
        partition.classes_per_device: 10
        partition.points_per_class: 40
        partition.reuse: true
        partition.jitter: 0.5
      no-reuse-100: {partition.devices: 100}
    seeds: &seeds [0, 1, 2, 3, 4]

  femnist:
    data: &femnist {source: file, path: data/femnist_cropped.npz}
    features: scattering
    partition: {scheme: classes, devices: 120, classes_per_device: [2, 4], points_per_class: 50}
    methods: *methods
    cases:
      reuse-400: {partition.devices: 400, partition.reuse: true}
      no-reuse-120: {partition.devices: 120}
    seeds: *seeds

  femnist-by-writer:
    data: *femnist
    features: scattering
    partition: {scheme: natural, devices: 50}
    methods:
      <<: *methods
      fed-sc-plus: {method: fed-sc-plus, kind: signal, batch: auto}
      labels: {method: fed-sc-plus, kind: signal, batch: auto, reply: labels}
      auto: {method: fed-sc-plus, kind: signal, batch: auto, n_clusters: auto}
    seeds: *seeds

  mnist:
    data: &mnist {source: file, path: data/mnist.npz}
    partition: {scheme: classes, devices: 100, classes_per_device: [2, 4], points_per_class: 50}
    methods: *methods
    cases:
      devices-100: {partition.devices: 100}
      sites-6:
        partition.devices: 6
        partition.classes_per_device: [4, 6]
        partition.points_per_class: 150
    seeds: *seeds

  mnist-iid:
    data: *mnist
    partition: {scheme: iid, devices: 20, points_per_device: 500}
    methods: *methods
    seeds: *seeds

  mnist-dirichlet:
    data: *mnist
    partition: {scheme: dirichlet, alpha: 0.3, devices: 20, points_per_device: 500}
    methods: *methods
    seeds: *seeds

  yaleb:
    data: {source: file, path: data/yaleb.npz}
    partition: {scheme: classes, devices: 40, classes_per_device: [2, 4], points_per_class: 50}
    methods: *methods
    seeds: *seeds

  pbmc:
    data: {source: file, path: data/pbmc68k_reduced.npz}
    partition: {scheme: classes, devices: 5, classes_per_device: [5, 7], points_per_class: 150}
    methods: *methods
    seeds: *seeds

  synthetic:
    data: {source: synthetic, subspaces: 20, subspace_dim: 5, ambient_dim: 20}
    partition: {scheme: classes, devices: 200, classes_per_device: 3, points_per_class: 50}
    methods:
      <<: *methods
      fed-sc: {method: fed-sc, local_clusters: max_classes}
    cases:
      clean: {data.noise: 0}
      noisy: {data.noise: 0.3}
      sites-5: {data.subspaces: 10, partition.devices: 5, partition.classes_per_device: 6}
    seeds: *seeds
