name: acc
