"""What sizing has saved, what it could save, and what holds the rest back."""
