# Writes questions.json: R's tests and average effects for table.csv. In this folder: Rscript questions.R
suppressMessages(for (name in c("MASS", "nnet", "sandwich", "car", "lmtest", "marginaleffects", "jsonlite"))
  library(name, character.only = TRUE))
options(warn = -1, marginaleffects_numDeriv = list(method = "Richardson"))
d <- read.csv("table.csv", stringsAsFactors = TRUE)
d$grade <- factor(d$kind, c("lo", "mid", "hi"))
d$flag <- as.numeric(d$site > 5)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
terms <- nested <- hypotheses <- effects <- list()
add <- function(to, ...) assign(to, c(get(to), list(list(...))), globalenv())
# regcli's options, R's fit, and the covariance that goes with them.
model <- function(options, fit, V = function(fit) vcov(fit)) list(options = options, fit = fit, V = V)
kinds <- list(
  ols = function(f) model(list(formula = paste("y ~", f)), lm(paste("y ~", f), d)),
  weighted = function(f) model(list(formula = paste("y ~", f), weights = "w"), lm(paste("y ~", f), d, weights = w)),
  hc3 = function(f) model(list(formula = paste("y ~", f), se = "hc3"), lm(paste("y ~", f), d), function(m) vcovHC(m, "HC3")),
  logistic = function(f) model(list(formula = paste("event ~", f)), glm(paste("event ~", f), binomial, d, control = exact)),
  poisson = function(f) model(list(formula = paste("count ~", f), method = "poisson", se = "quasi"), glm(paste("count ~", f), quasipoisson, d, control = exact)),
  gamma = function(f) model(list(formula = paste("size ~", f), method = "gamma"), glm(paste("size ~", f), Gamma("log"), d, control = exact)),
  negbin = function(f) model(list(formula = paste("count ~", f), method = "negbin"), glm.nb(as.formula(paste("count ~", f)), d, control = exact)))
has_t <- c("ols", "weighted", "hc3", "poisson", "gamma")
last <- function(table, column) unname(tail(table[[column]], 1))

for (kind in names(kinds)) {
  m <- kinds[[kind]]("a * g * h + poly(b, 2, raw = TRUE) + c + I(c^2)"); V <- m$V(m$fit)
  m$options$formula <- sub(", raw = TRUE", "", m$options$formula)
  table <- suppressMessages(if (inherits(m$fit, "glm")) Anova(m$fit, test.statistic = "Wald") else Anova(m$fit, vcov. = V))
  table <- table[rownames(table) != "Residuals", ]
  wald <- if (inherits(m$fit, "glm")) table$Chisq else table$F * table$Df
  statistic <- if (kind %in% has_t) wald / table$Df else wald
  add("terms", options = m$options, df = table$Df, statistic = statistic,
      p_value = if (kind %in% has_t) pf(statistic, table$Df, df.residual(m$fit), lower.tail = FALSE) else table$Pr,
      sum_sq = if (kind %in% c("ols", "weighted")) head(Anova(m$fit)$`Sum Sq`, -1))

  for (sides in list(c("a", "a + g", "a * g + b"), c("I(a + c) + site", "a + c + factor(site)"))) {
    ms <- lapply(sides, kinds[[kind]]); fits <- lapply(ms, `[[`, "fit")
    if (kind == "hc3" && length(sides) == 2) next
    if (kind == "hc3") { table <- waldtest(fits[[1]], fits[[2]], vcov = ms[[2]]$V); ms <- ms[1:2] }
    else if (kind == "negbin") table <- do.call(lrtest, fits)
    else table <- do.call(anova, c(fits, test = if (kind %in% has_t) "F" else "Chisq"))
    column <- intersect(c("F", "Chisq", "Deviance"), names(table))[1]
    add("nested", models = lapply(ms, `[[`, "options"), df = I(table$Df[-1]), statistic = I(table[[column]][-1]), p_value = I(table[[ncol(table)]][-1]))
  }

  m <- kinds[[kind]]("a * g + b")
  table <- linearHypothesis(m$fit, c("a + a:gq = 1", "gq = 2*gr"), vcov. = m$V(m$fit), test = if (kind %in% has_t) "F" else "Chisq")
  add("hypotheses", options = m$options, text = "a + a:g[q] = 1, g[q] = 2*g[r]", statistic = last(table, ncol(table) - 1),
      p_value = last(table, ncol(table)), estimate = c(attr(table, "value")), std_error = unname(sqrt(diag(attr(table, "vcov")))))
}

average <- function(options, fit, ...) {
  found <- avg_slopes(fit, newdata = d, ...)
  level <- ifelse(found$contrast == "dY/dX", NA, sub(" -.*", "", found$contrast))
  add("effects", options = options, column = found$term, level = level, class = found$group, estimate = found$estimate, std_error = found$std.error)
}
sides <- "a * g + I(a^2) + log(c) + flag"
for (kind in names(kinds)) { m <- kinds[[kind]](sides); average(m$options, m$fit, vcov = m$V(m$fit)) }
average(list(formula = paste("event ~", sides), method = "probit"), glm(paste("event ~", sides), binomial("probit"), d, control = exact))
average(list(formula = "count ~ a + g + offset(log(w))", method = "poisson", se = "classical"),
        glm(count ~ a + g + offset(log(w)), poisson, d, control = exact))
softmax <- multinom(kind ~ a * h + flag, d, reltol = 1e-16, maxit = 5000, trace = FALSE, Hess = TRUE)
ordinal <- polr(grade ~ a * h + flag, d, Hess = TRUE, control = list(reltol = 1e-16, maxit = 5000))
average(list(formula = "kind ~ a * h + flag"), softmax)
average(list(formula = "kind ~ a * h + flag", method = "ordinal", classes = "lo,mid,hi"), ordinal)

lines <- function(name) sprintf('"%s": [\n%s\n]', name, paste(sapply(get(name), toJSON, auto_unbox = TRUE, null = "null", digits = I(11)), collapse = ",\n"))
writeLines(sprintf("{%s}", paste(sapply(c("terms", "nested", "hypotheses", "effects"), lines), collapse = ",\n")), "questions.json")
