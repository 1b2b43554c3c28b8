# What the jobs import, for `--sdm conda`. fedsc itself is the copy that starts the run.
channels:
  - conda-forge
dependencies:
  - python =3.12
  - anndata >=0.12
  - h5py >=3.11
  - numba >=0.61
  - numpy >=2
  - pandas >=2.2
  - pillow >=10
  - pooch >=1.8
  - psutil >=6
  - pyarrow >=16
  - pydantic >=2.9,<3
  - pyyaml >=6
  - requests >=2.32
  - scikit-learn >=1.6
  - scipy >=1.15
  - threadpoolctl >=3.5
  - tqdm >=4.66
  - pip
  - pip:
      - kymatio>=0.3
      - python-calamine>=0.3
