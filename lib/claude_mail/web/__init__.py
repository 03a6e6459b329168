"""The report page: one HTML file, which needs no server and loads nothing."""
