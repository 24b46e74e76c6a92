"""What a survival model adds to the results of a network."""
