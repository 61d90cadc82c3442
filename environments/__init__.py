"""Atari games and their protocols."""
