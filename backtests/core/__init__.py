"""What every layer shares: settings, records, the document, errors, text and progress."""
