"""`leader serve`: one replica of the service, which drives many jobs and answers over HTTP."""
