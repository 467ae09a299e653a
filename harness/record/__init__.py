"""The one durable record of a study, and the files beside it."""
