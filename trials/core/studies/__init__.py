"""A blind study's protocol, plan and schedule, and the manifest that its lock hash is of."""
