"""Models of what people run today, written from published formulas and defaults."""
