# The accelerations open to the lead car at each speed, learned from driving data.
name: svdd
data: null # a file or folder of logs: NGSIM, OpenACC, QUADRIS or your own CSV. Without one, a built-in table.
units: null # of your own speeds, if their heading does not say: m/s, km/h, mph or ft/s
columns: # your own headings, if they are not recognised
  time: null # none takes the acceleration as it is
  rate: null # the time's counts in a second, if it counts frames
  speed: null
  accel: null # checks the clock and the units, and is learned from only where there is no time
  id: null # tells the cars or trips in one file apart
plain: false # true gives the paper's set: the SVDD of ordinary driving alone, which misses emergency braking
nu: 0.01 # the share of the data that the SVDD may leave out
