"""Measuring one method on one protocol: its episodes, its tuning, its accuracy and statistics."""
