"""A series in time: its storage, calendar, covariates and splits."""
