"""The words, tables and plots of each command. Nothing is fitted here."""
