"""Any jobs table."""
