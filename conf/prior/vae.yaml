name: vae
