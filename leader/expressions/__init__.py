"""The expressions between ${{ and }}. Pure: the same names give the same value, at a bounded cost."""
