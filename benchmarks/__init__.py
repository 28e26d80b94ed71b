"""Benchmarks. Each module prints ratios measured in one run: `python -m benchmarks.NAME`."""
