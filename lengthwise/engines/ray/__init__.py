"""The Ray engine: Ray Data pools and Ray Train, and starting, joining or submitting to a cluster."""
