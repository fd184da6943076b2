name: auto
chains: 8 # the fewest scenarios proposed at once; raise it to keep more workers than this busy from the start
seconds: null # what one simulation takes, which sets how long to think; by default the system's own figure
