"""The parts of scripts/gpu-check. Each has `prepare`, which needs the reference tools, and `run`, which needs a GPU.

Running needs only Python 3.8, so the modules that preparing needs are imported there.
"""
