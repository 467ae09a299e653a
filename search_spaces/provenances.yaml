# Which provenance to train with on CLUTRR's text. All four are evaluated by the best proof.
name: provenances
base:
  data: {task: clutrr, path: "089907f8"}
  optim: {rule_lr: 0.03}
  train: {epochs: 0.25, validations: 1}
space:
  reasoner.provenance: [sum, max, minmax, topk]
search: {pruner: none}
