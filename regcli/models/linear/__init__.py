"""What all models with a linear predictor share."""
