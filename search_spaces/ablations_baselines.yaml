# DSR-LM beside the paper's baselines. Every trained model gets a search of the same size.
name: ablations_baselines
base:
  data: {task: clutrr, path: "089907f8"}
  model: {backbone: FacebookAI/roberta-base}
  train: {epochs: 4}
space: &pretrained
  optim.lm_lr: {low: 1e-5, high: 3e-4, log: true}
search: {trials: 6}
seeds: 3
arms:
  classifier: {model.kind: classifier, space: *pretrained}
  BERT: {model.kind: classifier, model.backbone: google-bert/bert-base-uncased, space: *pretrained}
  BERT-LSTM: {model.kind: lstm, model.backbone: google-bert/bert-base-uncased, space: *pretrained}
  BiLSTM-mean:
    model: {kind: classifier, backbone: bilstm}
    space: &from_scratch
      optim.lm_lr: {low: 5e-4, high: 1e-2, log: true}
  BiLSTM-attention: {model.kind: attention, model.backbone: bilstm, space: *from_scratch}
  Relation Network: {model.kind: relation_network, model.backbone: bilstm, space: *from_scratch}
  MAC: {model.kind: mac, model.backbone: bilstm, space: *from_scratch}
  GAT:
    model.kind: gat
    space:
      optim.head_lr: {low: 3e-4, high: 1e-2, log: true}
  # A small open model stands in for the paper's GPT-3.
  zero-shot: &prompted {model.kind: prompted, model.backbone: google/flan-t5-base}
  zero-shot with rules: {<<: *prompted, prompt.rules: true}
  5-shot: {<<: *prompted, prompt.shots: 5}
  5-shot with rules: {<<: *prompted, prompt.shots: 5, prompt.rules: true}
  chain of thought: {<<: *prompted, prompt.chain_of_thought: true}
  chain of thought with rules: {<<: *prompted, prompt.chain_of_thought: true, prompt.rules: true}
without_gpu:
  base:
    model: {backbone: sentence-transformers/all-MiniLM-L6-v2}
    train: {epochs: 1}
  search: {trials: 3}
