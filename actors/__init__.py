"""Step emulators with a policy and emit experience."""
