name: random
chains: null # draws are independent whatever this is; it is here so that one sweep can set it for all samplers
