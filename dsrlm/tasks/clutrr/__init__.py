"""CLUTRR: kinship between two people of a story."""
