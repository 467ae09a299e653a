# The sweep's winner on fresh seeds, against other rules and against a classifier.
name: stepgame-rules
base_from: best.yaml
seeds: [1, 2, 3]
arms:
  learnt table: {data.program: table.dsr}
  given table: {data.program: table.dsr, rules.source: given}
  classifier: {model.kind: classifier, train.steps: 1500}
