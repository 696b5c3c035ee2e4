"""One folder for each kind of detector: how to attack it and what can be proved."""
