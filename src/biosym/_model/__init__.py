"""What is fitted to what: observations, predictors, likelihoods and the roles of parameters."""
