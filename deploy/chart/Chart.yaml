apiVersion: v2
name: leader
description: Runs a team's pipelines from git, each action in its own pod.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
