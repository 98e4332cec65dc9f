# The phenobarbital fit of ode_references.py in nlmixr2, by FOCEi, from good starting values.
#   Rscript benchmarks/nlmixr2_peer.R ../shared/data/dynamics
suppressMessages(library(nlmixr2))

phenobarbital <- function() {
  ini({
    log_cl <- log(0.005); log_v <- log(1); noise <- 3
    own_cl ~ 0.2; own_v ~ 0.2
  })
  model({
    cl <- exp(log_cl + own_cl); v <- exp(log_v + own_v)
    d / dt(A) <- -cl / v * A
    level <- A / v
    level ~ add(noise)
  })
}

table <- read.csv(file.path(commandArgs(trailingOnly = TRUE)[1], "pheno_sd.csv"))
control <- foceiControl(print = 0, calcTables = FALSE, covMethod = "")
for (turn in 1:2) { # the second finds the model compiled
  spent <- system.time(fit <- suppressMessages(nlmixr2(phenobarbital, table, "focei", control)))
  cat("CPU seconds, with the compiler's:", sum(spent[c(1, 2, 4, 5)]), "\n")
  print(fit$parFixedDf[, c("Estimate", "Back-transformed")])
}
