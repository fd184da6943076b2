defaults:
  - ula1
  - _self_

name: mala
