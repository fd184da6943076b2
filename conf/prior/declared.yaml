name: declared
