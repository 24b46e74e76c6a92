# What docs/r.md promises. from_r.py runs this after the page's code, whose variables it uses.

faults <- 0
check <- function(promise, holds) {
  outcome <- tryCatch(if (isTRUE(holds)) "ok" else "FAILED", error = function(error) conditionMessage(error))
  cat(promise, ": ", outcome, "\n", sep = "")
  faults <<- faults + (outcome != "ok")
}
arms <- function(data) pa$crude_estimates(pa$read(data, reference = "No intervention"))

check("a table has R's own types", {
  is.character(effects$treatment) && is.logical(effects$bounded) && all(is.na(effects$outcome))
})
check("the league table has its row names", identical(rownames(fit$league()), colnames(fit$league())))
check("rank probabilities are a matrix", isTRUE(all.equal(rowSums(do.call(rbind, ranks$probabilities)), rep(1, 4))))
check("an empty table is a data frame", nrow(fit$cutpoints()) == 0)
check("every table of the audit is a data frame", all(vapply(audit$tables, is.data.frame, TRUE)))
check("factors are read by their labels", {
  identical(arms(transform(smoking, treatment = factor(treatment, rev(levels(treatment))))), arms(read.csv("smoking.csv")))
})
check("NA is missing in every type of column", {
  given <- data.frame(text = c("a", NA), level = factor(c("a", NA)), whole = c(1L, NA), real = c(1, NA), true = c(TRUE, NA))
  read <- import("polyarm.reading.sources")$read_table(cbind(given, row_name = 1:2))
  all(read[2, c("text", "level")] == "") && all(is.na(read[2, c("whole", "real", "true")])) && !anyNA(read[1, ])
})
check("letters beyond ASCII come back", {
  renamed <- smoking
  levels(renamed$treatment)[1] <- "\u03b2-blocker"
  "\u03b2-blocker" %in% arms(renamed)$treatment
})
check("doubles serve as counts and seeds", {
  short <- pa$fit(network, draws = 200, chains = 2, seed = 3, threads = 1, ess = 100)
  nrow(pa$joint_draws(short)) == 400 && nrow(draws) == 1000
})
check("doubles serve as numbers of patients and events", {
  rows <- pa$reconstruct(data.frame(time = c(0, 1, 2, 3), survival = c(1, 0.9, 0.7, 0.5)), 10, events = 5)
  nrow(rows) == 10 && sum(rows$status) == 5
})
check("a trial is fitted and planned", {
  trial <- pa$fit_trial("events ~ arm", read.csv("three_arm.csv"), n = "n", draws = 500)
  plan <- pa$plan_trial(list(Control = 0.3, Active = 0.5), 20, better = "higher", simulations = 20)
  nrow(pa$joint_draws(trial)) == 2000 && is.list(plan$to_dict())
})
check("one value stands for a list of one", nrow(curves$survival(times = 12)) == length(trials$treatments))
check("one input is guarded", {
  pa$export_draws(fit, "kept.csv", count = 10)
  grepl("is the input", tryCatch(pa$export_draws(fit, "kept.csv", inputs = "kept.csv"), error = conditionMessage))
})
check("the figure and the report are written", all(file.size("effects.png", "smoking.html") > 10000))
check("a saved fit comes back", identical(again$relative_effects()$mean, effects$mean))

write.csv(effects[c("treatment", "mean")], "effects.csv")
quit(status = min(faults, 1))
