"""The change of variables from a standard normal `z` to the model's parameters, compiled."""
