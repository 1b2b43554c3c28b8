rule cluster_locally:
    """A batch of devices cluster their own points, and write their uploads."""
    input:
        wiring.inputs("local"),
    output:
        "results/local/{key}/{batch}.state.h5",
        "results/local/{key}/{batch}.uploads.h5",
    log:
        "results/local/{key}/{batch}.log",
    conda:
        ENVIRONMENT
    threads: wiring.threads("local")
    resources:
        mem_mb=wiring.memory("local"),
        runtime=wiring.runtime("local"),
    params:
        job=JOB,
    shell:
        "{params.job:q} local {wildcards.key} {wildcards.batch} --threads {threads} > {log} 2>&1"


rule cluster_centrally:
    """The server gathers all uploads and writes a reply for each device."""
    input:
        wiring.inputs("central"),
    output:
        "results/central/{key}/server.h5",
        "results/central/{key}/replies.h5",
    log:
        "results/central/{key}/all.log",
    conda:
        ENVIRONMENT
    threads: wiring.threads("central")
    resources:
        mem_mb=wiring.memory("central"),
        runtime=wiring.runtime("central"),
    params:
        job=JOB,
    shell:
        "{params.job:q} central {wildcards.key} --threads {threads} > {log} 2>&1"


rule write_labels:
    """Each device turns its reply into labels."""
    input:
        wiring.inputs("labels"),
    output:
        "results/labels/{key}/labels.h5",
    log:
        "results/labels/{key}/all.log",
    localrule: wiring.plan.is_trivial("labels")
    conda:
        ENVIRONMENT
    threads: wiring.threads("labels")
    resources:
        mem_mb=wiring.memory("labels"),
        runtime=wiring.runtime("labels"),
    params:
        job=JOB,
    shell:
        "{params.job:q} labels {wildcards.key} --threads {threads} > {log} 2>&1"
