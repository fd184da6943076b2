<?xml version="1.0"?>
{% macro paint(colour) %}<material><ambient>{{ colour }} 1</ambient><diffuse>{{ colour }} 1</diffuse></material>{% endmacro %}
{% macro disc(radius) %}
{% set shape %}<geometry><cylinder><radius>{{ [radius] | numbers }}</radius><length>0.6</length></cylinder></geometry>{% endset %}
<link name="link">
        <collision name="collision">{{ shape }}</collision>
        <visual name="visual">{{ shape }}{{ paint("0.84 0.37 0") }}</visual>
      </link>{% endmacro %}
{% macro box(row, width, height) %}<pose>{{ [row[0], row[1], height / 2, 0, 0, row[2]] | numbers }}</pose><geometry><box><size>{{ [row[3], width, height] | numbers }}</size></box></geometry>{% endmacro %}
<!-- {{ scenario.name }}, in Gazebo's frame: x = the map's y, and y = minus the map's x, less 8.5. -->
<sdf version="1.6">
  <world name="default">
    <light name="sun" type="directional">
      <pose>0 0 10 0 0 0</pose>
      <diffuse>0.8 0.8 0.8 1</diffuse>
      <direction>-0.5 0.1 -0.9</direction>
    </light>
    <model name="ground">
      <static>true</static>
      <pose>{{ ground[0] | numbers }}</pose>
      <link name="link">
        {% set plane %}<geometry><plane><normal>0 0 1</normal><size>{{ ground[1] | numbers }}</size></plane></geometry>{% endset %}
        <collision name="collision">
          {{ plane }}
          <surface><friction><ode><mu>100</mu><mu2>50</mu2></ode></friction></surface>
        </collision>
        <visual name="visual">{{ plane }}{{ paint("0.55 0.47 0.38") }}</visual>
        {% for row in marks %}
        <visual name="path_{{ loop.index }}">{{ box(row, 0.05, 0.002) }}{{ paint("1 1 1") }}</visual>
        {% endfor %}
      </link>
    </model>
    {% if barriers | length %}
    <model name="track_edges">
      <static>true</static>
      <link name="link">
        {% for row in barriers %}
        <collision name="collision_{{ loop.index }}">{{ box(row, thickness, 0.3) }}</collision>
        <visual name="visual_{{ loop.index }}">{{ box(row, thickness, 0.3) }}{{ paint("0.15 0.15 0.15") }}</visual>
        {% endfor %}
      </link>
    </model>
    {% endif %}
    {% for centre, radius in obstacles %}
    <model name="obstacle_{{ loop.index }}">
      <static>true</static>
      <pose>{{ centre | numbers }} 0.3 0 0 0</pose>
      {{ disc(radius) }}
    </model>
    {% endfor %}
    {% if opponent %}
    <actor name="opponent">
      {{ disc(scenario.opponent_radius) }}
      <script>
        <loop>false</loop>
        <auto_start>true</auto_start>
        <trajectory id="0" type="drive">
          <waypoint><time>0</time><pose>{{ opponent[0][1] | numbers }} 0.3 0 0 0</pose></waypoint>
          {% for time, centre in opponent %}
          <waypoint><time>{{ [wait + time] | numbers }}</time><pose>{{ centre | numbers }} 0.3 0 0 0</pose></waypoint>
          {% endfor %}
        </trajectory>
      </script>
    </actor>
    {% endif %}
  </world>
</sdf>
