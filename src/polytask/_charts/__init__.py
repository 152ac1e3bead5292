"""What each figure shows, as plain data: `plot` draws it with matplotlib, and a report as SVG."""
