"""The shipped specs, installed so that commands can name them anywhere."""
