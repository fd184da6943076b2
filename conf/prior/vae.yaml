# Trained on draws from prior=fourier, or on your own paths.
defaults:
  - fourier
  - _self_

name: vae
latent: 4 # dimensions
training_steps: 1500
data: null # a file or folder of your own paths or racelines
scale: 1.0 # multiplies their coordinates: 0.1 turns a full-size circuit into a 1:10 one
