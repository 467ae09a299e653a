"""The report: its tables, figures and sentences, and the page that holds them."""
