# After: python -m harness.export runs/idea -o best.yaml
name: idea-ablation
base_from: best.yaml
seeds: 3
arms:
  no_entropy: {loss.fact_entropy: 0}
  mlp: {model.extractor: mlp}
