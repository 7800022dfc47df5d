<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="Format 1" tests="5" failures="0" errors="0" time="2.357">
  <testsuite name="Format 1" tests="5" failures="0" errors="0" time="2.357" skipped="1" timestamp="2026-12-25T07:01:03" hostname="build-1">
    <testcase name="H1 A command" classname="horizontal" time="0.013"/>
    <testcase name="1.10/1" classname="matrix" time="0.020"/>
    <testcase name="1.10/2" classname="matrix" time="0.020"/>
    <testcase name="V1" classname="vertical" time="0.008"/>
    <testcase name="V2" classname="vertical" time="0.002">
      <skipped type="waived" message="step 1: reply is &quot;again&quot;, expected &quot;other&quot; (waived until 2999-01-01: A sample)">matrix.yaml:70
step 1: reply is &quot;again&quot;, expected &quot;other&quot; (waived until 2999-01-01: A sample)
step 1: say again
  reply is &quot;again&quot;, expected &quot;other&quot;  (matrix.yaml:70)
  reply: again
  $ printf %s again | MATRIX_CONVERSATION=0de84154-2373-4dc2-8ffc-db4f0aed7cda cat</skipped>
    </testcase>
  </testsuite>
</testsuites>
