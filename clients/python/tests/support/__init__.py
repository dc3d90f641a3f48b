"""Servers and stand-ins for the tests."""
