"""Finds dead jobs and puts them back, for `headway dead` and for the page."""
