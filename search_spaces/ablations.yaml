# Each of our additions switched off in turn, and the paper's ablations under our defaults.
name: ablations
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: FacebookAI/roberta-base, frozen_layers: 6}
  train: {epochs: 2}
seeds: 3
arms:
  leaking names: {augment.rename: false}
  no gender swap: {augment.swap_genders: 0}
  no attached story: {augment.attach: 1}
  no word anchor: {loss.anchor: 0}
  anchor without genders: {loss.anchor_by_gender: false}
  no sparsity: {loss.sparsity: 0}
  no rule sparsity: {loss.rule_sparsity: 0}
  direct fact: {model.direct_fact: true}
  no rule filter: {rules.filter: false}
  one-sentence windows: {model.window: 1, model.reach: 0}
  no fact constraints: {loss.w2: 0}
  given rules: {rules.source: given}
without_gpu:
  base:
    model: {backbone: sentence-transformers/all-MiniLM-L6-v2, frozen_layers: 0}
    optim: {lm_lr: 2e-4, rule_lr: 0.03}
    train: {epochs: 0.25, validations: 1}
