# Zhang, Huang, Li, Naik, Xing. Improved Logical Reasoning of Language Models via Differentiable
# Symbolic Programming. Findings of ACL 2023.
text:
  note: Published for DBpedia-INF, a cleaned test set that was never released. These are not the same rows.
  first_k: 0
  percent:
    "DSR-LM": {overall: 95.87, per_k: [100.0, 100.0, 98.4, 89.2, 88.1, 100.0]}
    "RuleBERT": {overall: 72.59, per_k: [98.4, 54.8, 75.2, 64.0, 69.89, 72.29]}
