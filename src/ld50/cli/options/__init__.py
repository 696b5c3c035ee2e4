"""The groups of options. A command takes one by naming its class as a parameter's type."""
