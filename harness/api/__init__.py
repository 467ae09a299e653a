"""The Python interface. It runs in the user's own process, and leaves that as it was."""
