"""Benchmarks of neurotab beside its peers. Run each with `python -m benchmarks.NAME`."""
