rule score:
    """Compare the labels with the true ones, and add up the costs."""
    input:
        wiring.inputs("scores"),
    output:
        "results/scores/{key}/scores.json",
    log:
        "results/scores/{key}/all.log",
    localrule: wiring.plan.is_trivial("scores")
    conda:
        ENVIRONMENT
    threads: wiring.threads("scores")
    resources:
        mem_mb=wiring.memory("scores"),
        runtime=wiring.runtime("scores"),
    params:
        job=JOB,
    shell:
        "{params.job:q} scores {wildcards.key} --threads {threads} > {log} 2>&1"
