name: mala
