"""Whether a study's clusters can be trusted, from the uploads alone. See docs/verdict.md.

The verdict reads a method's result, and no method depends on it. `clustering` gathers that result.
`chance`, `gaps`, `recurrence`, `stability`, `columns` and `markers` each ask one question of it,
and `judging` turns their answers into the verdict and its reasons.
"""
