"""The simulation loop and its recorders."""
