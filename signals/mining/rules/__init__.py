"""Rules of a few conditions, searched exhaustively."""
