"""ROS bags and MCAP files. These modules need the extra `ros`."""
