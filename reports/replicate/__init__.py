"""From a benchmark's images to a paper's tables. docs/experiments.md describes it."""
