"""What lies under a Link: one server, the master that Sentinel names, or a cluster."""
