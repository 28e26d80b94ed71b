"""From readings and reports to verdicts. Nothing here touches a clock, a socket or the store."""
