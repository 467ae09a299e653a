# The baseline with no reasoner: an encoder classifier, with the same renaming and validation as DSR-LM.
model: {kind: classifier, backbone: sentence-transformers/all-MiniLM-L6-v2}
optim: {lm_lr: 2e-4}
train: {epochs: 1, validations: 1}
