"""When a detector is trained, and on what. `Once` is in the contract."""
