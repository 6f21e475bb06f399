"""What is kept on disk: output folders, past runs and the journal."""
