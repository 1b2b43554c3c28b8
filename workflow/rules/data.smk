rule download:
    """On the submit host, since compute nodes often have no network."""
    output:
        "data/{key,emnist|coil100}.zip",
    log:
        "results/downloads/{key}/all.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        job=JOB,
    shell:
        "{params.job:q} downloads {wildcards.key} 2>&1 | tee {log}"


rule load_data:
    """Check a data set and copy it into one file that later jobs can index."""
    input:
        wiring.inputs("data"),
    output:
        "results/data/{key}/data.h5",
    log:
        "results/data/{key}/all.log",
    localrule: wiring.plan.is_trivial("data")
    conda:
        ENVIRONMENT
    threads: wiring.threads("data")
    resources:
        mem_mb=wiring.memory("data"),
        runtime=wiring.runtime("data"),
    params:
        job=JOB,
    shell:
        "{params.job:q} data {wildcards.key} --threads {threads} > {log} 2>&1"


rule scatter:
    """Scattering features for one part of a data set."""
    input:
        wiring.inputs("features"),
    output:
        "results/features/{key}/{batch}.features.h5",
    log:
        "results/features/{key}/{batch}.log",
    conda:
        ENVIRONMENT
    threads: wiring.threads("features")
    resources:
        mem_mb=wiring.memory("features"),
        runtime=wiring.runtime("features"),
    params:
        job=JOB,
    shell:
        "{params.job:q} features {wildcards.key} {wildcards.batch} --threads {threads} > {log} 2>&1"
