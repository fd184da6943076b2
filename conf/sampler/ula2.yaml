name: ula2
