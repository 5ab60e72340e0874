# Fails on purpose, to show attempts, an error action, and what becomes of the rest.
job-name: retries
defaults:
  attempts: 2
  backoff: 500ms
  timeout: 5m
flow:
  - name: flaky
    run: |
      echo "attempt $LEADER_ATTEMPT"
      [ "$LEADER_ATTEMPT" -ge 2 ]

  - name: broken
    run: |
      echo "the warehouse says no" >&2
      exit 3
    error:
      name: alert
      run: 'echo "$LEADER_FAILED_ACTION failed: $LEADER_FAILED_MESSAGE"'

  - name: publish
    run: echo "never runs, because it follows broken"

  - name: audit
    needs: [flaky]
    run: echo "runs all the same"
