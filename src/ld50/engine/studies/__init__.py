"""Studies of other attackers. They use only the contract, so they serve every family."""
