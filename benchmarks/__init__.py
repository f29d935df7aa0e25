"""Benchmarks: run one with `python -m benchmarks.NAME`, or all with `./dev bench`."""
