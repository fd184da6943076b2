# Each input follows the distribution or weights that it declares, and is uniform otherwise.
name: declared
