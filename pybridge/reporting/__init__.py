"""`sections` turns a result into a `document`, which `page` and `exports` write out."""
