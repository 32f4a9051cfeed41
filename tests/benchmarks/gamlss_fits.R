# The R side of gamlss_fits.py: for each line "peer family smooth file", print seconds and deviance.
suppressMessages({
  library(gamlss)
  library(mgcv)
})
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  job <- strsplit(line, "\t")[[1]]
  frame <- read.csv(job[4])
  terms <- paste(if (job[3] == "True") "pb(x1)" else "x1", "+ x2 + x3 + x4 + x5")
  mu <- as.formula(paste("y ~", terms))
  sigma <- as.formula(paste("~", terms))
  seconds <- system.time(
    model <- if (job[1] == "mgcv") {
      gam(list(mu, sigma), family = gaulss(b = 0), data = frame)
    } else {
      gamlss(mu, sigma, family = job[2], data = frame, n.cyc = 200, trace = FALSE)
    }
  )[["elapsed"]]
  cat(seconds, format(-2 * as.numeric(logLik(model)), digits = 15), "\n")
  flush(stdout())
}
