"""The families of the hardened estimators. Each builds on that of the detector inside."""
