"""All that writes to a user's queue. Each use is opt-in."""
