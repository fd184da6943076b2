name: ula1
