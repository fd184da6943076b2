"""Running simulations: compiled batches, processes and Dask. Users' code is loaded only here."""
