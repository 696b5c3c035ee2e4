"""The experiments of the two papers behind ld50, built on its public functions alone."""
