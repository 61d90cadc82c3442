"""Atari games and their protocols, and CarRacing."""
