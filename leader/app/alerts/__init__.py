"""Tells the channels that a job names in `notify` what has failed, has recovered, waits or is late."""
