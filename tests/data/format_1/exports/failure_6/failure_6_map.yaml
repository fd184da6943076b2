image: failure_6_map.png
resolution: 0.02
origin: [-11.0, -9.0, 0.0]
negate: 0
occupied_thresh: 0.45
free_thresh: 0.196
