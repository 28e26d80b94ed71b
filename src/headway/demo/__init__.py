"""A small shop that breaks in turn in the ways that Headway names."""
