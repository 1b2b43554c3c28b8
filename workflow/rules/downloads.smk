rule download:
    """Writes data/<set>.zip. On the submit host, since nodes often have no network."""
    output:
        "results/run/jobs/{run}/downloads/{job}.done",
    log:
        "results/run/jobs/{run}/downloads/{job}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: sweep.threads
    resources:
        **RESOURCES,
    params:
        python=sweep.python(),
    shell:
        RUN_JOB
