defaults:
  - ula1
  - _self_

name: ula2
friction: null # by default 0.25 / step_size
