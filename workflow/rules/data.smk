rule load_data:
    """Reads the user's data file or an archive. Writes data/<key>/data.h5."""
    input:
        archive=sweep.jobs_of(rules.download),
    output:
        "results/run/jobs/{run}/data/{job}.done",
    log:
        "results/run/jobs/{run}/data/{job}.log",
    conda:
        ENVIRONMENT
    threads: sweep.threads
    resources:
        **RESOURCES,
    params:
        python=sweep.python(),
    shell:
        RUN_JOB
