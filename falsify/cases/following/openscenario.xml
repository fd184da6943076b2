<?xml version="1.0" encoding="utf-8"?>
{% macro speed(value, shape, seconds) %}
<PrivateAction><LongitudinalAction><SpeedAction><SpeedActionDynamics dynamicsShape="{{ shape }}" value="{{ [seconds] | numbers }}" dynamicsDimension="time"/><SpeedActionTarget><AbsoluteTargetSpeed value="{{ [value] | numbers }}"/></SpeedActionTarget></SpeedAction></LongitudinalAction></PrivateAction>{% endmacro %}
{% macro from(time, name) %}
<ConditionGroup><Condition name="{{ name }}" delay="0" conditionEdge="none"><ByValueCondition><SimulationTimeCondition value="{{ [time] | numbers }}" rule="greaterOrEqual"/></ByValueCondition></Condition></ConditionGroup>{% endmacro %}
{% set limits = {"Ego": scenario.settings.system.accel, "Lead": [-50, 50]} %}
<OpenSCENARIO>
  <FileHeader revMajor="1" revMinor="1" date="2000-01-01T00:00:00" author="falsify" description="{{ scenario.name }}: attach the controller under test to Ego. Expected: {{ scenario.expected.outcome }}."/>
  <CatalogLocations/>
  <RoadNetwork><LogicFile filepath="road.xodr"/></RoadNetwork>
  <Entities>
    {% for name in starts %}
    <ScenarioObject name="{{ name }}">
      <Vehicle name="{{ name }}" vehicleCategory="car">
        <BoundingBox>
          <Center x="{{ car.rear }}" y="0" z="0.75"/>
          <Dimensions width="{{ car.width }}" length="{{ car.length }}" height="1.5"/>
        </BoundingBox>
        <Performance maxSpeed="100" maxAcceleration="{{ limits[name][1] }}" maxDeceleration="{{ -limits[name][0] }}"/>
        <Axles>
          <FrontAxle maxSteering="{{ car.max_steer }}" wheelDiameter="0.65" trackWidth="1.55" positionX="{{ [car.front + car.rear] | numbers }}" positionZ="0.325"/>
          <RearAxle maxSteering="0" wheelDiameter="0.65" trackWidth="1.55" positionX="0" positionZ="0.325"/>
        </Axles>
        <Properties/>
      </Vehicle>
    </ScenarioObject>
    {% endfor %}
  </Entities>
  <Storyboard>
    <Init>
      <Actions>
        {% for name, (x, first_speed) in starts.items() %}
        <Private entityRef="{{ name }}">
          <PrivateAction><TeleportAction><Position><LanePosition roadId="1" laneId="-1" s="{{ [behind + x - car.rear] | numbers }}" offset="0"/></Position></TeleportAction></PrivateAction>
          {{ speed(first_speed, "step", 0) }}
        </Private>
        {% endfor %}
      </Actions>
    </Init>
    <Story name="story">
      <Act name="act">
        <ManeuverGroup name="lead" maximumExecutionCount="1">
          <Actors selectTriggeringEntities="false"><EntityRef entityRef="Lead"/></Actors>
          <Maneuver name="speed_profile">
            {% for change in changes %}
            <Event name="change_{{ loop.index }}" priority="overwrite" maximumExecutionCount="1">
              <Action name="speed_{{ loop.index }}">{{ speed(change.to, "linear", change.lasts) }}</Action>
              <StartTrigger>{{ from(change.at, "time_%d" % loop.index) }}</StartTrigger>
            </Event>
            {% endfor %}
          </Maneuver>
        </ManeuverGroup>
        <StartTrigger>{{ from(0, "start") }}</StartTrigger>
      </Act>
    </Story>
    <StopTrigger>{{ from(scenario.duration, "end") }}</StopTrigger>
  </Storyboard>
</OpenSCENARIO>
