# Your own controller. `controller=my.py:Mine` is short for `controller=custom controller.source=my.py:Mine`.
name: custom
source: ??? # a class with `reset` and `step`
backend: python # or jax, which is compiled and gives gradients
params: {} # keyword arguments for the class: controller.params.gain=2
timeout: null # seconds for one scenario
isolate: true # false runs your code in this process, where a debugger works and a crash ends the run
beams: 0 # of a lidar scan, for system=mppi; 0 for none
field_of_view: 4.7 # rad
range: null # m; by default 5 track widths
