"""What each analysis finds. The fields are those of the JSON."""
