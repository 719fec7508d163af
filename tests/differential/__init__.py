"""Random programs, run on every backend and compared with NumPy. `python -m tests.differential --help` runs many."""
