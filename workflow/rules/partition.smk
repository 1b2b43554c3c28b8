rule partition:
    """One shard for each device of a batch. Declaring the shards would make planning quadratic."""
    input:
        wiring.inputs("shards"),
    output:
        "results/shards/{key}/{batch}.truth.h5",
        "results/shards/{key}/{batch}.manifest.h5",
    log:
        "results/shards/{key}/{batch}.log",
    conda:
        ENVIRONMENT
    threads: wiring.threads("shards")
    resources:
        mem_mb=wiring.memory("shards"),
        runtime=wiring.runtime("shards"),
    params:
        job=JOB,
    shell:
        "{params.job:q} shards {wildcards.key} {wildcards.batch} --threads {threads} > {log} 2>&1"
