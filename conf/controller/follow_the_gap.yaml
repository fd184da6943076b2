name: follow_the_gap
