"""Experiments: grids of runs and their tables, and the analysis of trained generators."""
