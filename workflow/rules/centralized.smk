rule cluster_pooled:
    """A centralized baseline on all shards together."""
    input:
        wiring.inputs("centralized"),
    output:
        "results/centralized/{key}/graph.h5",
        "results/centralized/{key}/labels.h5",
    log:
        "results/centralized/{key}/all.log",
    conda:
        ENVIRONMENT
    threads: wiring.threads("centralized")
    resources:
        mem_mb=wiring.memory("centralized"),
        runtime=wiring.runtime("centralized"),
    params:
        job=JOB,
    shell:
        "{params.job:q} centralized {wildcards.key} --threads {threads} > {log} 2>&1"
