target: the staging warehouse
