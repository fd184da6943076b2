name: lqr
