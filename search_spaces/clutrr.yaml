# DSR-LM on CLUTRR's stories, with learnt rules.
name: clutrr
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: FacebookAI/roberta-base, frozen_layers: 6}
  train: {epochs: 4}
space:
  loss.w1: {low: 0.3, high: 3, log: true}
  loss.w2: {low: 0.003, high: 0.3, log: true}
  rules.samples: [150, 500, all]
  optim.lm_lr: {low: 1e-5, high: 2e-4, log: true}
  optim.rule_lr: {low: 5e-3, high: 5e-2, log: true}
  optim.toggle_period: [0, 1, 10]
start_from:
  # The paper's setting, then our defaults, then those with a weaker constraint.
  - {loss.w1: 1, loss.w2: 0.1, rules.samples: 150, optim.lm_lr: 1e-5, optim.rule_lr: 0.01, optim.toggle_period: 10}
  - {loss.w1: 1, loss.w2: 0.1, rules.samples: all, optim.lm_lr: 1e-4, optim.rule_lr: 0.015, optim.toggle_period: 0}
  - {loss.w1: 1, loss.w2: 0.02, rules.samples: all, optim.lm_lr: 1e-4, optim.rule_lr: 0.015, optim.toggle_period: 0}
search: {trials: 40, hours: 24}
without_gpu:
  base:
    model: {backbone: sentence-transformers/all-MiniLM-L6-v2, frozen_layers: 0}
    train: {epochs: 1}
  space:
    optim.lm_lr: {low: 1e-5, high: 4e-4, log: true}
  search: {trials: 8, hours: 1}
