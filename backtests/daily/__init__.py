"""Tomorrow's orders, and how past ones turned out."""
