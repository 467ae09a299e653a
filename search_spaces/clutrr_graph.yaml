# Learns the rules from CLUTRR's true graphs, with no language model: the paper's DSR-without-LM.
name: clutrr_graph
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: none}
  train: {epochs: 2, validations: 4, batch_size: 32}
space:
  optim.rule_lr: {low: 1e-3, high: 1e-1, log: true}
  rules.noise: {low: 0.01, high: 0.5, log: true}
  rules.samples: [150, 300, all]
start_from:
  - {optim.rule_lr: 1e-2, rules.noise: 0.1, rules.samples: 150}
search: {trials: 16}
resources: {gpus: 0}
