"""The models, behind one interface."""
