# A 2 x 2 of the word anchor and the attached story, at the budget that `ablations` has on a CPU.
name: anchor_by_attach
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
  optim: {lm_lr: 2e-4, rule_lr: 0.03}
  train: {epochs: 0.25, validations: 1}
seeds: 5
grid:
  loss.anchor: [1, 0]
  augment.attach: [2, 1]
contrasts:
  - [{loss.anchor: 0, augment.attach: 1}, {loss.anchor: 0}]  # the attached story, where there is no anchor
