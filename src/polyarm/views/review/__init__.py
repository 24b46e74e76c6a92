"""What is told of several outcomes together."""
