"""What starts an action in its container: installs, downloads and spark-submit. No part of the SDK."""
