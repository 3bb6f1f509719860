"""Reading and writing users' tables, and printing our own."""
