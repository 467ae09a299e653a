# DSR-LM on CLUTRR's stories, with learnt rules.
name: clutrr
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: FacebookAI/roberta-base}
  train: {epochs: 6}
space:
  loss.w1: {low: 0.3, high: 3, log: true}
  loss.w2: {low: 0.01, high: 1, log: true}
  rules.samples: [150, 200, 500, all]
  optim.lm_lr: {low: 1e-5, high: 1e-4, log: true}
  optim.rule_lr: {low: 3e-3, high: 5e-2, log: true}
  optim.toggle_period: [0, 1, 10]
start_from:
  # The paper's setting, then ours.
  - {loss.w1: 1, loss.w2: 0.1, rules.samples: 150, optim.lm_lr: 1e-5, optim.rule_lr: 1e-2, optim.toggle_period: 10}
  - {loss.w1: 1, loss.w2: 0.1, rules.samples: all, optim.lm_lr: 1e-4, optim.rule_lr: 1e-2, optim.toggle_period: 0}
search: {trials: 40, hours: 24}
resources: {gpus: 1, cpus: 4}
without_gpu:
  base:
    model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
    train: {epochs: 1}
  space:
    optim.lm_lr: {low: 1e-5, high: 4e-4, log: true}
  search: {trials: 8, hours: 1}
  resources: {gpus: 0, cpus: 1}
