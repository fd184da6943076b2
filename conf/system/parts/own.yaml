# @package system
inputs: null # name: [low, high], {low, high, integer: true}, {choices: [...]} or {distribution: norm, loc, scale}
low: null # with `high`, a box of unnamed inputs, which your code takes as one vector
high: null
constraints: null # formulas over the inputs, such as "a + b <= 1", or FILE.py:FUNCTION
region: null # a polygon [[x, y], ...] or FILE.py:FUNCTION of x and y; each pair of inputs is a point in it
threshold: 0.0 # a scenario fails when its cost, which for requirements is minus robustness, is above this
timeout: null # seconds for one simulation, or for one call of a vectorised function
isolate: true # false runs your code in this process, where a debugger works and a crash ends the run
