"""What a round is given, what follows from that directly, and what it remembers."""
