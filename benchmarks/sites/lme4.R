# Fits one mixed model for each line of standard input, so that R starts once.
# A line holds, between tabs: a CSV file, a formula, a family and a limit in seconds.
# The rows whose y is known are fitted, and the file is replaced by predictions for the others.
# The answer is a line with the processor's seconds for the fit, or NA if it did not finish.
suppressMessages(library(lme4))

processor_seconds <- function() sum(proc.time()[c("user.self", "sys.self")])

fit <- function(path, formula, family, limit) {
  table <- read.csv(path)
  known <- !is.na(table$y)
  start <- processor_seconds()
  setTimeLimit(cpu = as.numeric(limit))
  on.exit(setTimeLimit())
  model <- if (family == "gaussian") {
    control <- lmerControl(calc.derivs = FALSE, check.nobs.vs.nRE = "ignore")
    lmer(as.formula(formula), table[known, ], control = control)
  } else {
    control <- glmerControl(calc.derivs = FALSE, check.nobs.vs.nRE = "ignore")
    glmer(as.formula(formula), table[known, ], family = family, control = control)
  }
  seconds <- processor_seconds() - start
  setTimeLimit()
  predicted <- if (all(known)) fixef(model) else {
    predict(model, table[!known, ], type = "response", allow.new.levels = TRUE)
  }
  writeLines(format(predicted, digits = 15), path)
  seconds
}

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  request <- as.list(strsplit(line, "\t")[[1]])
  seconds <- tryCatch(
    suppressWarnings(suppressMessages(do.call(fit, request))),
    error = function(error) NA
  )
  cat(seconds, "\n")
  flush(stdout())
}
