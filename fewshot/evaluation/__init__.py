"""Drawing episodes, running methods on them, and the statistics of the outcome."""
