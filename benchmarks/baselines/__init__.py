"""What itcb_jax is timed against. None of it imports itcb_jax."""
