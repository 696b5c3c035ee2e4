"""Routes to the goal that need only refits, and so serve every family."""
