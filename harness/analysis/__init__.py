"""The numbers that a record shows. harness.reporting presents them."""
