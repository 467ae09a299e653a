version: 1
data:
  task: clutrr
  path: '089907f8'
  program: null
  seed: 0
  fraction: 1.0
  eval_rows: 80
  validation: held_out
model:
  kind: dsr
  backbone: FacebookAI/roberta-base
  freeze_embeddings: true
  frozen_layers: 6
  dropout: 0.0
  hidden: 256
  window: 16
  reach: 2
  direct_fact: false
augment:
  rename: true
  swap_genders: 0.5
  attach: 2
rules:
  source: learnt
  init: random
  noise: 0.1
  samples: all
  filter: true
reasoner:
  engine: native
  provenance: sum
  eval_provenance: max
loss:
  w1: 1.0
  w2: 0.1
  rule_sparsity: 0.004
  anchor: 1.0
  anchor_by_gender: true
  sparsity: 0.05
  distractor: 1.0
  facts: 0.0
optim:
  lm_lr: 0.0001
  head_lr: 0.001
  rule_lr: 0.015
  toggle_period: 0
  schedule: linear
train:
  epochs: 1.0
  batch_size: 16
  validations: 1
  seed: 200
  device: auto
  precision: auto
  threads: 1
