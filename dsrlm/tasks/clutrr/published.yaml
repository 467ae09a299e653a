# Zhang, Huang, Li, Naik, Xing. Improved Logical Reasoning of Language Models via Differentiable
# Symbolic Programming. Findings of ACL 2023.
text:
  note: >-
    Published figures are for CLUTRR 089907f8. Values per k are read from the paper's Figure 4; its DSR-LM curve
    averages to the given-rules figure, and the RoBERTa and fine-tuned GPT-3 curves to 32.0 and 32.2.
  first_k: 2
  percent:
    "DSR-LM": {overall: 60.98, per_k: [92.1, 90.5, 67.9, 60.3, 55.1, 61.8, 46.0, 52.1, 50.4]}
    "DSR-LM, DeBERTa": {overall: 60.92}
    "DSR-LM, given rules": {overall: 61.34}
    "DSR-LM, no integrity constraints": {overall: 51.48}
    "DSR-w2v-BiLSTM": {overall: 40.39}
    "RN": {overall: 39.9, per_k: [53.5, 61.0, 44.0, 40.5, 36.5, 34.8, 31.5, 36.0, 33.0]}
    "MAC": {overall: 38.5, per_k: [68.5, 68.5, 41.0, 35.0, 31.5, 32.0, 29.5, 34.5, 33.0]}
    "BiLSTM-Att": {overall: 37.0, per_k: [70.0, 53.0, 39.0, 37.0, 31.5, 30.5, 29.5, 38.0, 30.0]}
    "BiLSTM-Mean": {overall: 34.9, per_k: [73.5, 48.0, 37.0, 33.0, 36.0, 25.3, 27.5, 35.1, 29.8]}
    "BERT-LSTM": {overall: 34.8, per_k: [87.0, 71.0, 40.0, 32.0, 27.0, 20.5, 25.5, 24.5, 27.8]}
    "RoBERTa": {overall: 34.5, per_k: [89.5, 86.7, 30.0, 27.6, 25.2, 27.1, 18.0, 20.2, 16.3]}
    "BERT": {overall: 19.5, per_k: [48.0, 24.8, 21.0, 22.3, 20.1, 18.5, 12.5, 13.8, 14.0]}
    "GPT-3 fine-tuned": {overall: 34.3, per_k: [100.0, 93.3, 28.4, 27.6, 19.6, 19.4, 26.0, 20.7, 15.3]}
    "GPT-3 5-shot with rules": {overall: 33.1}
    "GPT-3 5-shot": {overall: 30.9, per_k: [26.3, 40.8, 38.1, 32.9, 32.0, 28.7, 22.5, 28.7, 24.6]}
    "GPT-3 zero-shot": {overall: 28.6, per_k: [29.0, 19.1, 39.0, 31.0, 34.6, 24.3, 23.3, 26.9, 25.2]}
    "GPT-3 zero-shot with rules": {overall: 26.4}
    "GPT-3 zero-shot chain of thought": {overall: 25.6}
graph:
  note: Published figures are for CLUTRR 089907f8 from the true graph, over the test rows with k = 4 to 10 only.
  first_k: 4
  percent:
    "DSR-without-LM": {overall: 98.81}
    "CTP": {overall: 95.57}
    "GAT": {overall: 39.05}
