# netmeta's version, then the CPU seconds of its fit, splits, design test and contributions, for a file of binary arms.
# Each is as netmeta does it by default, for random effects alone.
suppressMessages(library(netmeta))
timed <- function(work) cat(sum(system.time(work)[c("user.self", "sys.self")]), "\n")
steps <- function(arms) {
  timed(fit <- netmeta(pairwise(treatment, events, n, studlab = study, data = arms, sm = "OR"), common = FALSE))
  timed(netsplit(fit))
  timed(decomp.design(fit))
  timed(netcontrib(fit, common = FALSE))
}
loop <- data.frame(study = rep(1:3, each = 2), treatment = c("A", "B", "B", "C", "A", "C"), events = 11:16, n = 50)
invisible(capture.output(suppressWarnings(steps(loop)))) # so that loading and compiling are not timed
cat(format(packageVersion("netmeta")), "\n")
suppressWarnings(steps(read.csv(commandArgs(TRUE)[1])))
