"""The suites: SUITE.py and SUITE_*.py each offer `cases(settings)`."""
