<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Sample" tests="3" failures="0" errors="0" time="0.360">
  <testsuite name="Sample" tests="3" failures="0" errors="0" time="0.360" skipped="0" timestamp="2026-12-25T11:47:57" hostname="vm">
    <testcase name="S1" classname="security" time="0.092"/>
    <testcase name="V1" classname="vertical" time="0.021"/>
    <testcase name="V2" classname="vertical" time="0.009"/>
    <system-out>V1: 4 of 4 tries passed: at least 56.2% with 90% confidence, and 50% must; 95% interval 39.8% to 100.0%
caveat, blind: S1: witness `orders` was never seen to change; add a step that expects `changed: [orders]`
caveat, override: --var bug changed what was proven; if it is an input, list it in `proof: {inputs}`</system-out>
  </testsuite>
</testsuites>
