"""Crash campaigns against the real executables. scripts/chaos runs them."""
