"""Images and feature files."""
