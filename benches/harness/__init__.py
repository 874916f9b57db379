"""Builds, runs, checks and tabulates the benchmark suites."""
