"""The Python interface: `fit`, `load`, and the trained model that both give."""
