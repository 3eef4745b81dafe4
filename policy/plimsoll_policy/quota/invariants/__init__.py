"""The plain code that has the last word on every quota, whatever is proposed."""
