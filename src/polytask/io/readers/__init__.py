"""From users' files to a table: one module a format, and the steps that all share."""
