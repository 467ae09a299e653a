data: {task: custom, path: ., program: program.dsr}
train: {epochs: 12, batch_size: 8, validations: 1}
optim: {rule_lr: 0.05}
