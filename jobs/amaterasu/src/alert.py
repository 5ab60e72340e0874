import os

from amaterasu import notifier

notifier.error(f"{os.environ['LEADER_FAILED_ACTION']} failed")
