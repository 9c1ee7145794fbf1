"""What each command found, as typed values. Their fields are the JSON fields."""
