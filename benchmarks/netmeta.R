# CPU seconds of netmeta's fit, splits, design test and contributions, for a file of binary arms.
suppressMessages(library(netmeta))
arms <- read.csv(commandArgs(TRUE)[1])
seconds <- function(work) sum(system.time(work)[1:2])
steps <- function(arms) {
  c(
    fit = seconds(fit <- netmeta(pairwise(treatment, events, n, studlab = study, data = arms, sm = "OR"), common = FALSE)),
    splits = seconds(netsplit(fit)),
    designs = seconds(decomp.design(fit)),
    contributions = seconds(netcontrib(fit, common = FALSE, random = TRUE))
  )
}
cat(format(packageVersion("netmeta")), suppressWarnings(steps(arms)), "\n")
