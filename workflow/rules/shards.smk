rule partition:
    """Writes shards/<key>/devices/<device>.h5, and the true labels apart from them."""
    input:
        data=sweep.jobs_of(rules.load_data),
        features=sweep.jobs_of(rules.scatter),
    output:
        "results/run/jobs/{run}/shards/{job}.done",
    log:
        "results/run/jobs/{run}/shards/{job}.log",
    conda:
        ENVIRONMENT
    threads: sweep.threads
    resources:
        **RESOURCES,
    params:
        python=sweep.python(),
    shell:
        RUN_JOB
