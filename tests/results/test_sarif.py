import json

from matrix.results.report import sarif
from tests.support import reply


def test_sarif_has_what_code_scanning_requires(project, server):
    server.routes["/locked"] = reply("", 403)
    outcome = project.run(f"""
        tests:
          - {{id: pass-blind, http: {{target: api, path: /locked}}, expect: {{status: 403}}}}
          - id: fail-long
            level: security
            description: "{"[a](b) " * 400}"
            tags: {[f"t{number}" for number in range(30)]}
            http: {{target: api, path: /locked}}
          - {{id: fail-rate, title: " ", repeat: 2, pass_rate: 0.5, http: {{target: api, path: /locked}}}}
          - {{id: waived-known, waiver: {{reason: later, until: 2999-01-01}}, http: {{target: api, path: /locked}}}}
    """)
    run = json.loads(sarif.render(outcome.results))["runs"][0]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    for rule in rules:
        assert all(0 < len(rule[key]["text"].strip()) <= 1024 for key in ("shortDescription", "fullDescription"))
        assert f"matrix run {rule['id']}" in rule["help"]["text"]
    assert len(rules[0]["properties"]["tags"]) == 20 and "security" in rules[0]["properties"]["tags"]
    region = results[0]["locations"][0]["physicalLocation"]["region"]
    assert region == {"startLine": 3, "startColumn": 1, "endLine": 4, "endColumn": 1}
    assert "95% interval" in results[1]["message"]["text"]
    note, waived = run["invocations"][0]["toolExecutionNotifications"]
    assert "waived-known" in waived["message"]["text"] and "later" in waived["message"]["text"] and len(results) == 2
    assert note["level"] == "warning" and note["message"]["text"].startswith("blind: pass-blind: GET /locked")

    moved = outcome.results
    for row in moved["tests"]:
        row["source"] += "0"
    prints = [result["partialFingerprints"] for result in json.loads(sarif.render(moved))["runs"][0]["results"]]
    assert prints == [result["partialFingerprints"] for result in results]
    assert len({one["primaryLocationLineHash"] for one in prints}) == 2

    def category(tests):
        log = json.loads(sarif.render({**outcome.results, "tests": tests}))
        return log["runs"][0]["automationDetails"]["id"].rpartition("/")[0]

    rows = outcome.results["tests"]
    assert category(rows) == "matrix/default" and len({category(rows), category(rows[:1]), category(rows[1:])}) == 3
