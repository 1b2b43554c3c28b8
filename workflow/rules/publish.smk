rule publish:
    """The table, the report and MLflow. Snakemake would delete them if they were outputs."""
    input:
        wiring.unfinished_scores,
    output:
        str(wiring.plan.receipt),
    log:
        "results/run/publish.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        publish=PUBLISH,
    shell:
        "{params.publish:q} 2>&1 | tee {log}"


onstart:
    wiring.remember_config()


onsuccess:
    wiring.print_summary()


# The rule above never runs once a trial has failed, yet the finished trials must be published.
onerror:
    shell("{PUBLISH:q} --after-failure || true")
    wiring.print_summary()
