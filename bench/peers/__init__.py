"""Times shapejit beside other libraries. See docs/benchmarks.md."""
