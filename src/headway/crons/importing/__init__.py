"""Turns the schedules of cron, Kubernetes and systemd into settings and wrapped commands."""
