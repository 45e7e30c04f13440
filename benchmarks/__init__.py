"""The benchmark suite. Run `python -m benchmarks --help` from the checkout."""
