"""Errors, files, secrets and the command line: what every other folder may use."""
