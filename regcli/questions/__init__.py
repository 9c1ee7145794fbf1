"""What a fitted model can be asked: tests, effects and inverse predictions."""
