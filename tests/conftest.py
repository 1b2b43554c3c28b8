import os

# Two test workers share the cores, and BLAS threads that fight over them slow both down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
