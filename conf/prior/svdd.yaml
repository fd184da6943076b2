name: svdd
