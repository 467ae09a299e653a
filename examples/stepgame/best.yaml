version: 1
plugins:
- ./stepgame.py
data:
  task: stepgame
  path: ./data
  program: null
  seed: 0
  fraction: 1.0
  rows: 2500
  eval_rows: 200
model:
  kind: dsr
  extractor: mlp
  backbone: sentence-transformers/all-MiniLM-L6-v2
  freeze_embeddings: true
  frozen_layers: 0
  dropout: 0.0
  hidden: 256
  window: 1
  reach: 0
  direct_fact: true
rules:
  source: learnt
reasoner:
  engine: native
  provenance: sum
  eval_provenance: max
loss:
  w1: 1.0
  anchor: 0.0
  sparsity: 0.05
  facts: 0.0
optim:
  lm_lr: 0.0001
  head_lr: 0.001
  toggle_period: 0
  schedule: linear
train:
  steps: 750
  batch_size: 16
  validations: 3
  seed: 0
  device: auto
  precision: auto
  deterministic: false
  threads: 1
