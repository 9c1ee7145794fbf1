# Writes cloglog.json: R's answers about complementary log-log models of table.csv. In this folder: Rscript cloglog.R
suppressMessages(for (name in c("car", "jsonlite")) library(name, character.only = TRUE))
d <- read.csv("table.csv", stringsAsFactors = TRUE)
exact <- glm.control(epsilon = 1e-15, maxit = 200)

# `u` is each row's weight in the fit, and `counted` its weight in an average effect.
answers <- function(target, options, u, counted) {
  fitted_to <- function(text) {
    formula <- as.formula(text)
    fit <- glm(formula, binomial("cloglog"), d, weights = u, control = exact)
    glm(formula, binomial("cloglog"), d, weights = u, control = exact, start = coef(fit))
  }
  formula <- paste(target, "~ a * g + w")
  smaller <- paste(target, "~ a")
  fit <- fitted_to(formula)
  beta <- coef(fit)
  terms_of <- function(rows) model.matrix(~ a * g + w, rows)
  at_level <- function(level) terms_of(replace(d, "g", list(factor(rep(level, nrow(d)), levels(d$g)))))
  X <- terms_of(d)

  # Average effects as functions of the coefficients. Their errors are by the delta method.
  slope <- function(moved) function(b)
    weighted.mean(family(fit)$mu.eta(X %*% b) * ((terms_of(moved) - X) %*% b), counted)
  contrast <- function(level) function(b)
    weighted.mean(family(fit)$linkinv(at_level(level) %*% b) - family(fit)$linkinv(at_level("p") %*% b), counted)
  effects <- list(slope(transform(d, a = a + 1)), contrast("q"), contrast("r"), slope(transform(d, w = w + 1)))
  error_of <- function(effect) {
    gradient <- apply(diag(1e-5, length(beta)), 1, function(h) (effect(beta + h) - effect(beta - h)) / 2e-5)
    sqrt(drop(gradient %*% vcov(fit) %*% gradient))
  }

  wald <- Anova(fit, test.statistic = "Wald")
  nested <- anova(fitted_to(smaller), fit, test = "Chisq")
  list(formula = formula, smaller = smaller, options = options,
       coefficients = list(estimate = unname(beta), std_error = unname(sqrt(diag(vcov(fit))))),
       predictions = unname(fitted(fit)[1:20]),
       effects = list(column = c("a", "g", "g", "w"), level = c(NA, "q", "r", NA),
                      estimate = sapply(effects, function(effect) effect(beta)), std_error = sapply(effects, error_of)),
       terms = list(df = wald$Df, statistic = wald$Chisq, p_value = wald$Pr),
       nested = list(df = nested$Df[2], statistic = nested$Deviance[2], p_value = nested$Pr[2]))
}

none <- setNames(list(), character())
ones <- rep(1, nrow(d))
cases <- list(answers("event", none, ones, ones),
              answers("cbind(wins, trials - wins)", none, ones, d$trials),
              answers("I(wins / trials)", list(weights = "trials"), d$trials, d$trials))
writeLines(paste0("[\n", paste(sapply(cases, toJSON, auto_unbox = TRUE, digits = I(11)), collapse = ",\n"), "\n]"), "cloglog.json")
