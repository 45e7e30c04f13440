"""Random draws, stable special functions, and the tuning that makes one-seed code fast."""
