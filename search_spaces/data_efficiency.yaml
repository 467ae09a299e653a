# Accuracy against the share of the training rows, for DSR-LM and the classifier. All arms take the same steps.
name: data_efficiency
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
  optim: {lm_lr: 2e-4, rule_lr: 0.03}
  train: {steps: 600, validations: 2}
seeds: 3
grid:
  data.fraction: [1, 0.3, 0.1, 0.03, 0.01]
  model.kind: [dsr, classifier]
contrasts:
  - [{data.fraction: 0.01}, {model.kind: classifier}]  # DSR-LM with a hundredth of the rows, the classifier with all
