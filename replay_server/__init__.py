"""Shards, sampling, rate limiting, the journal and the codec."""
