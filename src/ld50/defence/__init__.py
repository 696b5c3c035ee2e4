"""Hardening a detector, and scanning a training batch for poison."""
