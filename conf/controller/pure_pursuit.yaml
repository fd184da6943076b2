name: pure_pursuit
