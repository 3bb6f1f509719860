"""Experiment definitions, and the scripts behind the tables that need more than one."""
