"""What several parts of the harness share. It imports none of them."""
