"""The kinds of model file that a request reads, and writes back."""
