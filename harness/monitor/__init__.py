"""How far a study is, for other processes to read. It imports nothing slow."""
