# Two actions run side by side between a first and a last.
job-name: diamond
flow:
  - name: count
    run: echo "verse.txt has $(grep -c . verse.txt) lines"

  - name: longest
    needs: [count]
    file: longest.py # found under src/; its ending picks the Python runner
    args: [verse.txt]

  - name: commonest
    needs: [count]
    run: |
      tr -cs 'a-z' '\n' < verse.txt | sort | uniq -c | sort -n | tail -n 1 |
        while read -r times word; do echo "'$word' is there $times times"; done

  - name: finish
    needs: [longest, commonest]
    env: {GREETING: All done}
    run: echo "$GREETING with $LEADER_JOB_ID"
