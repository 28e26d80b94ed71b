"""What jobs did: figures by task, the failure log, and the deploys beside them."""
