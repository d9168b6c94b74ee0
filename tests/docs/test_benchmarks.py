"""The benchmarks are too slow for the suite, but a renamed module must not break them unseen."""

import pytest


def test_every_benchmark_loads():
    pytest.importorskip("hdrh", reason="needs the `bench` extra")
    from bench.__main__ import FIRST, benchmarks

    assert set(benchmarks()) > set(FIRST)
