"""Settings, presets and the run folder."""
