# Put the authors' train.jsonl and test.jsonl in a folder named data beside this file, or --set data.path=FOLDER.
name: stepgame
base:
  plugins: [stepgame.py]
  data: {task: stepgame, path: data, rows: 2500, eval_rows: 200}
  model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
  train: {steps: 750, validations: 3}
space:
  optim.lm_lr: {low: 5e-5, high: 5e-4, log: true}
  optim.head_lr: {low: 3e-4, high: 3e-3, log: true}
  loss.sparsity: {low: 0.001, high: 0.1, log: true}
start_from:
  - {optim.lm_lr: 2e-4, optim.head_lr: 1e-3, loss.sparsity: 0.05}
search: {trials: 6}
