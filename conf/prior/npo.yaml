name: npo
