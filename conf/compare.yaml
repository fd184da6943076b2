defaults:
  - _self_

source: null # a folder with runs at any depth, or a [list,of,folders]; by default the newest run or sweep
out: null # the folder for the tables and the page; by default a new one in outputs/
