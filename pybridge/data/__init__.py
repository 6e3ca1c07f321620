"""The typed table: cleaning, typing and auditing columns."""
