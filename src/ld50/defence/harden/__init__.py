"""Hardening: find the changes that raise a detector's dose, and measure their price."""
