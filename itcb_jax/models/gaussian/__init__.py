"""Independent Gaussian arms."""
