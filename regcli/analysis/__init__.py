"""Work that takes many fits, and questions to a fitted model."""
