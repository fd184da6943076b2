<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="3" failures="3" errors="0" skipped="0" time="0.003">
  <testsuite name="suite" tests="3" failures="3" errors="0" skipped="0" time="0.003">
    <testcase classname="suite" name="scenario 6">
      <failure message="still failing: cost 2.93466, threshold 0; distance failed">still failing: cost 2.93466, threshold 0; distance failed</failure>
    </testcase>
    <testcase classname="suite" name="scenario 10">
      <failure message="still failing: cost 9.48948, threshold 0; distance failed">still failing: cost 9.48948, threshold 0; distance failed</failure>
    </testcase>
    <testcase classname="suite" name="scenario 14">
      <failure message="still failing: cost 1.52918, threshold 0; distance failed">still failing: cost 1.52918, threshold 0; distance failed</failure>
    </testcase>
  </testsuite>
</testsuites>
