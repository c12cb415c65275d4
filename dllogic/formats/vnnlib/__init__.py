"""VNN-LIB queries: reading them as properties, and writing properties as queries."""
