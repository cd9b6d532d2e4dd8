"""Measures `stakeout run --diff` on seeded changes to real packages. See docs/evaluation.md."""
