"""The model's log density and its gradient, compiled."""
