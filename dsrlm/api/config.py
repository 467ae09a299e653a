"""The config of our own parts. One with a plugin's settings is written as a dict or a file."""

from dsrlm.plugins.loading import schema_of

Config = schema_of().config_class
