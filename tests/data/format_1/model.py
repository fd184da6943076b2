def cost(x):
    return x[0] + x[1] - 1.5
