<?xml version="1.0"?>
<!-- {{ scenario.name }}. Set both arguments to false to drive with a controller of your own. -->
<launch>
  <arg name="mppi" default="{{ scenario.on_track | lower }}"/>
  <arg name="waypoints" default="{{ (not scenario.on_track) | lower }}"/>

  <!-- The spawn pose is in Gazebo's frame. -->
  <include file="$(find autorally_gazebo)/launch/autoRallyTrackGazeboSim.launch">
    <arg name="world_name" value="{{ home }}/{{ scenario.name }}.world"/>
    <arg name="x" value="{{ spawn[:1] | numbers }}"/>
    <arg name="y" value="{{ spawn[1:2] | numbers }}"/>
    <arg name="z" value="0.3"/>
    <arg name="yaw" value="{{ spawn[2:] | numbers }}"/>
  </include>

  <!-- The stock launch files take no arguments. Of two values for a parameter, roslaunch keeps the later. -->
  <group if="$(arg mppi)">
    <include file="$(find autorally_control)/launch/path_integral_nn.launch"/>
    <param name="/mppi_controller/map_path" value="{{ home }}/{{ scenario.name }}_costmap.npz"/>
    <param name="/mppi_controller/x_pos" value="{{ scenario.start[:1] | numbers }}"/>
    <param name="/mppi_controller/y_pos" value="{{ scenario.start[1:2] | numbers }}"/>
    <param name="/mppi_controller/heading" value="{{ scenario.start[2:] | numbers }}"/>
    <param name="/mppi_controller/desired_speed" value="{{ [speed] | numbers }}"/>
  </group>

  <group if="$(arg waypoints)">
    <include file="$(find autorally_control)/launch/constantSpeedController.launch"/>
    <node name="waypointFollower" pkg="autorally_control" type="gpsWaypoint" output="screen">
      <param name="WaypointFile" value="{{ home }}/waypoints"/>
      <!-- These two overwrite the stock file's WaypointRadius and HeadingP. Positive steering is to the right. -->
      <param name="wpRadius" type="double" value="{{ [radius] | numbers }}"/>
      <param name="pGain" type="double" value="-2.5"/>
      <remap from="/waypointFollower/Speeds" to="/wheelSpeeds"/>
      <remap from="/waypointFollower/Odom" to="/ground_truth/state"/>
    </node>
  </group>
</launch>
