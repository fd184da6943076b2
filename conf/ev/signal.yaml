name: signal
