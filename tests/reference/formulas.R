# Writes formulas.json: R's terms() of formulas, and its fits of table.csv. In this folder: Rscript formulas.R
suppressMessages(for (name in c("splines", "jsonlite")) library(name, character.only = TRUE))
d <- read.csv("table.csv", stringsAsFactors = TRUE)

# A power is only ever of several terms, since regcli takes that of one variable for arithmetic.
set.seed(1)
variable <- function() sample(c("a", "b", "c", "w", "g", "log(b)"), 1)
random_terms <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(variable())
  left <- random_terms(depth - 1)
  right <- random_terms(depth - 1)
  switch(sample(c("sum", "sum", "product", "group", "power", "removal"), 1),
         sum = paste(left, "+", right),
         product = paste(left, sample(c("*", ":", "/", "%in%"), 1), right),
         group = paste0("(", left, ")", sample(c("*", ":", "/", "%in%"), 1), "(", right, ")"),
         power = paste0("(", left, " + ", right, ")^", sample(2:3, 1)),
         removal = paste0("(", left, " + x", depth, " - ", right, ")"))
}
written <- c("a * b * c", "(a + b + c)^2 - a:b", "g / a", "g / (a + b)", "(g + w) / a", "a / b / c", "b %in% a + a",
             "(a + b) %in% (c + w)", "a * b %in% c", "a:b + b:a + a:a", "0 + a", "a - 1", "-1 + a + 1", "a - 0", "1",
             "a + -b + b", "-a + b", ".", ". - a", ".^2 - a:b", "g * (. - g)", "a:(b + c):w", "a + offset(w)")
terms_of <- function(right) {
  found <- terms(as.formula(paste("y ~", right)), data = d[c("y", "a", "b", "g")])
  list(right = right, intercept = attr(found, "intercept") == 1, terms = I(attr(found, "term.labels")))
}

# The tests make the same gaps.
gapped <- d
gapped$a[seq(1, nrow(d), 7)] <- NA
gapped$g[seq(1, nrow(d), 5)] <- NA
gapped$site[seq(1, nrow(d), 11)] <- NA
fit_of <- function(formula, has_gaps = FALSE) {
  fit <- lm(as.formula(formula), if (has_gaps) gapped else d)
  list(formula = formula, has_gaps = has_gaps, n = nobs(fit), sse = deviance(fit), estimates = unname(coef(fit)),
       levels = I(as.character(unlist(lapply(fit$xlevels, `[`, -1)))),
       predictions = unname(predict(fit, d[1:5, ])))
}
fits <- c(
  lapply(c("y ~ scale(b) * g", "y ~ 0 + scale(a):scale(log(b))", "scale(y) ~ scale(a) + scale(b)",
           "y ~ scale(b, scale = FALSE) + scale(w, center = FALSE)",
           "y ~ cut(a, c(-10, -0.5, 0, 1, 10))",
           "y ~ cut(b, c(-Inf, 450.25, 1000, Inf))", "y ~ cut(b, c(0, 480.1, 480.4, 520, Inf))",
           "y ~ cut(site, c(20, 0, 5, 2), include.lowest = TRUE)", "y ~ cut(site, c(-Inf, 3, 20), right = FALSE)",
           'y ~ a * cut(site, breaks = c(-1, 3, 6, 20), labels = c("low", "mid", "high"))',
           "y ~ as.factor(site) + a", "y ~ factor((site - 6) %% 4) + I(a %% -0.75)", "y ~ factor(site %% 3 * 0.1 + site %% 2 * 0.2 + 0.1)",
           "y ~ factor(a > 0) + I(site %in% 2:4)", "y ~ I(-site %% 3 * 2) + I((a > 0 | w > 2) * b)",
           "y ~ poly(a, 2, raw = TRUE) + poly(w, degree = 2, raw = T)",
           "y ~ ns(w, knots = c(2, 1)) + g", "y ~ bs(a, knots = 0) + ns(b, df = 3)"), fit_of),
  lapply(c('y ~ I(a > 0 | g == "p")', 'y ~ I(a > 0 & !(g == "p")) + w', 'y ~ I(g %in% c("p", "r")) + I(!site %in% c(1, 4))',
           "y ~ a + I(a > 0 | site > 5)", "y ~ cut(a, c(-10, 0, 10)) + factor(site %% 2)"), fit_of, has_gaps = TRUE))

lines <- function(cases) paste(sapply(cases, toJSON, auto_unbox = TRUE, digits = I(12)), collapse = ",\n")
writeLines(c('{"written": [', lines(lapply(written, terms_of)), '], "random": [',
             lines(lapply(replicate(200, random_terms(3)), terms_of)), '], "fits": [', lines(fits), "]}"), "formulas.json")
