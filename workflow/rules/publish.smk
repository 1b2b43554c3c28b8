checkpoint await_data:
    """The plan hashes and sizes the data, so it waits for any that the user's own rules make."""
    input:
        sweep.upstream_files,
    output:
        touch("results/run/upstream-{files}.done"),
    log:
        "results/run/upstream-{files}.log",
    localrule: True


sweep.await_data = checkpoints.await_data


rule publish:
    """Also writes report.html, figures/ and tables/, and logs to MLflow."""
    input:
        plan=sweep.plan_file,
        scores=sweep.all_jobs_of(rules.score),
    output:
        table=report("results/metrics.tsv", category="fedsc", labels={"result": "all trials"}),
        figures=report(
            directory("results/run/figures"),
            patterns=["{figure}.png"],
            category="fedsc",
            labels={"result": "{figure}"},
        ),
    log:
        "results/run/publish.log",
    retries: 0
    localrule: True
    conda:
        ENVIRONMENT
    params:
        python=sys.executable,
    shell:
        "{params.python:q} -P -m fedsc.sweep.publish {input.plan:q} 2>&1 | tee {log:q}"
