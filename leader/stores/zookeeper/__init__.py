"""Jobs in ZooKeeper, so that any machine can lead or follow them. `nodes` has the layout."""
