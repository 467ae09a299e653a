"""Text to windows to probabilities [story, subject, object, relation]."""
