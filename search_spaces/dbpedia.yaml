# DSR-LM on DBpedia-INF's format, trained on depth 0 and validated on depths 0 to 5.
# For RuleBERT's files, add: --set data.path=/path/to/chain_rules
name: dbpedia
base:
  data: {task: dbpedia, path: generated, rows: 10000}
  model: {backbone: FacebookAI/roberta-base}
  train: {epochs: 2}
space:
  loss.sparsity: {low: 1e-3, high: 0.1, log: true}
  optim.lm_lr: {low: 1e-5, high: 1e-4, log: true}
  optim.head_lr: {low: 3e-4, high: 1e-2, log: true}
search: {trials: 12}
without_gpu:
  base:
    data: {rows: 4000, eval_rows: 40}
    model: {backbone: sentence-transformers/all-MiniLM-L6-v2, frozen_layers: 3}
    train: {epochs: 1}
  space:
    optim.lm_lr: {low: 5e-5, high: 5e-4, log: true}
  search: {trials: 6}
