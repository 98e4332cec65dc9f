"""Finding the form: proposing by the weak form, and choosing by simulation."""
