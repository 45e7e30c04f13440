"""Many seeds: chunks, devices, grids, the store and the cluster."""
