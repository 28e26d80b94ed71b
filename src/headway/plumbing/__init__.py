"""Small general tools that several parts of the monitor use."""
