"""Terms in time and in the covariates, and the range over which they were observed."""
