"""What is known of queues: samples, reports, verdicts, canaries and quarantine orders."""
