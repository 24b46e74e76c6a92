"""From rows of patients, arms or contrasts to checked arms."""
