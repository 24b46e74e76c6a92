"""Checks of polyarm against answers from elsewhere. Tests run the quick ones; each module is also a command."""
