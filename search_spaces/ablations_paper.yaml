# The paper's ablations, from the paper's own settings.
name: ablations_paper
base_from: paper.yaml
seeds: 3
arms:
  given rules: {rules.source: given}
  no integrity constraints: {loss.w2: 0, loss.rule_constraints: 0}
  no LM: {model.backbone: none, rules.init: random}
  DeBERTa: {model.backbone: microsoft/deberta-base}
  # Put word2vec vectors, in text format, in the current folder, or leave this arm out with --arms.
  word2vec BiLSTM: {model.backbone: bilstm, model.vectors: vectors.txt, optim.lm_lr: 1e-3, optim.head_lr: 1e-3}
  random first rules: {rules.init: random}
  true relations: {loss.facts: 1}
without_gpu:
  base:
    model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
    optim: {lm_lr: 1e-4, head_lr: 1e-3}
    train: {epochs: 1}
