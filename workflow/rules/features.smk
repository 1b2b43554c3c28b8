rule scatter:
    """Writes features/<key>/<part>.features.h5, the scattering features of images."""
    input:
        data=sweep.jobs_of(rules.load_data),
    output:
        "results/run/jobs/{run}/features/{job}.done",
    log:
        "results/run/jobs/{run}/features/{job}.log",
    conda:
        ENVIRONMENT
    threads: sweep.threads
    resources:
        **RESOURCES,
    params:
        python=sweep.python(),
    shell:
        RUN_JOB
