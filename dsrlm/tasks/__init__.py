"""Reading, generating and splitting data. Nothing under here imports torch, so that a dry run is quick."""
