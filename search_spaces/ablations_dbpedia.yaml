# DSR-LM on generated DBpedia-INF rows, trained on depth 0, beside a RuleBERT-style classifier.
# For RuleBERT's rules, add: --set data.pool=/path/to/chain_rules.json
name: ablations_dbpedia
base:
  data: {task: dbpedia, path: generated, rows: 4000, eval_rows: 60}
  model: {backbone: sentence-transformers/all-MiniLM-L6-v2, frozen_layers: 3}
  loss: {sparsity: 0.01}
  optim: {lm_lr: 3e-4, head_lr: 3e-3}
  train: {epochs: 1, validations: 1}
seeds: 3
arms:
  RuleBERT-style: {model.kind: classifier}
  held-out wording: {data.wording: varied}
  true facts: {model.backbone: none}
