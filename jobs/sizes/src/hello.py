import os

print(f"{os.environ['LEADER_ACTION']} runs in the environment {os.environ['LEADER_ENV']}")
