# Random configs of clutrr.yaml's space as it is without a GPU, each trained to the end of a short budget.
name: curves
base:
  data: {task: clutrr, path: "089907f8", eval_rows: 30}
  model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
  train: {epochs: 0.25, validations: 32}
space:
  loss.w1: {low: 0.3, high: 3, log: true}
  loss.w2: {low: 0.003, high: 0.3, log: true}
  rules.samples: [150, 500, all]
  optim.lm_lr: {low: 1e-5, high: 4e-4, log: true}
  optim.rule_lr: {low: 5e-3, high: 5e-2, log: true}
  optim.toggle_period: [0, 1, 10]
search: {trials: 128, sampler: random, pruner: none}
resources: {gpus: 0}
