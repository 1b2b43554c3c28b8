rule finish_trial:
    """One trial's labels, as a target. The jobs that it waits for write them."""
    input:
        sweep.jobs_of_trial,
    output:
        update("results/{stage,labels|centralized}/{key,[^/]+}/labels.h5"),
    log:
        "results/run/trials/{stage}-{key}.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        "test -e {output:q}"
