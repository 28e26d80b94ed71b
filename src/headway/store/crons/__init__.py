"""The run ledger in the store: its tables, and the statements about one cron or all."""
