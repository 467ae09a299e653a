name: idea
base:
  plugins: [idea.py]
  data: {path: generated, rows: 600, eval_rows: 10}
  model: {backbone: bilstm, hidden: 64, extractor: bilinear}
  optim: {lm_lr: 5e-3, head_lr: 5e-3, rule_lr: 0.05}
  train: {epochs: 4, validations: 1}
space:
  loss.fact_entropy: {low: 1e-3, high: 0.1, log: true}
  model.rank: [32, 64, 128]
search: {trials: 6}
