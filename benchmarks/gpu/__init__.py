"""Whether trainings are right and fast on a GPU, or on a pretend one. tests/dsrlm/test_gpu.py shares the checks."""
