"""Independent Gaussian arms whose noise is unknown."""
