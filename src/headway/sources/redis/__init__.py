"""What the sources and writers on Redis share: the link, and the servers that lie under it."""
