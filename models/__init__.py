"""Networks, and the trained agents built from them."""
