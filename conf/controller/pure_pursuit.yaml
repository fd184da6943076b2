name: pure_pursuit
preview: 0.4 # how much later on the path the pursued point is, in seconds
lag_gain: 1.0 # acceleration per metre behind the reference
speed_gain: 1.7 # acceleration per m/s below the reference
