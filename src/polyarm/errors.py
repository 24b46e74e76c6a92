"""The errors that a user can mend. The command line prints their message and exits with status 2."""


class InputError(ValueError):
    """Something in the data, the model or an option cannot be used as given."""


class DataError(InputError):
    """The data cannot be read, or do not describe a valid network or trial."""


class ModelError(InputError):
    """The model does not suit the data, or its posterior would be improper."""


class DisconnectedError(DataError):
    """No study links the parts of a network."""


class UnknownNamesError(DataError):
    """The option `flag` has `names` of studies or treatments that the data do not hold."""

    flag: str
    names: tuple[str, ...]


class NoRowsError(DataError):
    """No row of a table meets the conditions."""
