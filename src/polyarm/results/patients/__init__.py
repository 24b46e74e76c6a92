"""What is shown of a model of patients: summaries of their covariates, and effects along one of them."""
