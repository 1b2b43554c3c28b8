rule score:
    """Compares labels with the true ones, and adds up costs. Writes scores/<key>/scores.json."""
    input:
        truth=sweep.jobs_of(rules.partition),
        graphs=sweep.jobs_of(rules.cluster_locally, rules.cluster_centrally),
        labels=sweep.jobs_of(rules.write_labels, rules.cluster_pooled),
    output:
        "results/run/jobs/{run}/scores/{job}.done",
    log:
        "results/run/jobs/{run}/scores/{job}.log",
    priority: 4
    conda:
        ENVIRONMENT
    threads: sweep.threads
    resources:
        **RESOURCES,
    params:
        python=sweep.python(),
    shell:
        RUN_JOB
