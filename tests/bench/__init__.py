"""The benchmarks of docs/performance.md. scripts/bench runs them."""
