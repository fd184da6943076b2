name: signal
signals: null # name: [low, high], or any other form of system.inputs; each may set points and interpolation
duration: null # the time that the control points span
points: 10 # control points of each signal
interpolation: hold # hold, linear, or pchip (smooth, and never beyond the control points)
