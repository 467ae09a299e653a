"""Users' own files of parts: finding their source, running it, and the schema that results."""
