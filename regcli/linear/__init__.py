"""What the models with coefficients share."""
