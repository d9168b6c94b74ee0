"""The benchmarks are too slow for the suite, but a renamed module must not break them unseen."""

from bench.__main__ import FIRST, benchmarks


def test_every_benchmark_loads():
    assert set(benchmarks()) > set(FIRST)
