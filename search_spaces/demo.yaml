# A whole sweep in a few minutes on two CPU cores: a small pretrained encoder, on generated stories.
name: demo
base:
  data: {path: generated, rows: 1000, eval_rows: 20}
  model: {backbone: sentence-transformers/all-MiniLM-L6-v2, frozen_layers: 3}
  train: {epochs: 1, batch_size: 8, validations: 4}
space:
  loss.w2: {low: 0.01, high: 1, log: true}
  optim.lm_lr: {low: 1e-5, high: 4e-4, log: true}
  optim.rule_lr: {low: 3e-3, high: 1e-1, log: true}
start_from:
  - {loss.w2: 0.1, optim.lm_lr: 2e-4, optim.rule_lr: 2e-2}
search: {trials: 4}
resources: {gpus: 0}
