name: program
