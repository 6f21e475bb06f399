"""`discover`: search millions of rules, and keep only what luck cannot explain."""
