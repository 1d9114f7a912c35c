"""Runs kernels: their declared cases, golden vectors and benchmarks."""

# Both lie beside build/, in a project and in a release.
CASES_FOLDER = "cases"
GOLDEN_FILE = "golden.safetensors"
