# A trainer config with the paper's own settings, for dsrlm.train or harness.final. Where the paper's
# body and appendix disagree, this follows the body. Validation is still ours: the paper has none.
data: {task: clutrr, path: "089907f8"}
model:
  backbone: FacebookAI/roberta-base
  freeze_embeddings: false
  dropout: 0.1
  hidden: 768
  window: 2
  reach: 1
  direct_fact: true
augment: {rename: false, attach: 1}
rules: {init: prompt, prompt_model: FacebookAI/roberta-base, samples: 150, filter: false}
reasoner: {provenance: topk, eval_provenance: topk, k: 3}
loss: {w1: 1, w2: 0.1, rule_constraints: 0.01, rule_sparsity: 0, anchor: 0, sparsity: 0}
optim: {lm_lr: 1e-5, head_lr: 1e-5, rule_lr: 1e-2, toggle_period: 10, schedule: constant}
train: {epochs: 20, batch_size: 16}
