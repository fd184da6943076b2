name: game
