"""The Python API, whose names `import falsify` offers."""
