# Writes curves.json: R's nonlinear fits, splines and smooths for table.csv. In this folder: Rscript curves.R
suppressMessages(for (name in c("splines", "mgcv", "sandwich", "jsonlite")) library(name, character.only = TRUE))
d <- read.csv("table.csv", stringsAsFactors = TRUE)
new <- data.frame(a = c(-5, -1, 0.3, 1.5, 6), b = c(100, 450, 500, 620, 900), w = c(1, 2, 3, 1, 2), g = c("p", "q", "r", "p", "q"))

curves <- list()
for (weights in list(NULL, "w")) {
  d$u <- if (is.null(weights)) 1 else d$w
  f <- y ~ k * exp(r * a) + m * b
  model <- deriv(f[[3]], c("k", "r", "m"), function(a, b, k, r, m) NULL)
  fit <- nls(y ~ model(a, b, k, r, m), d, c(k = 12, r = 0.1, m = 0), weights = u, control = list(tol = 1e-8))
  J <- attr(do.call(model, c(d[c("a", "b")], coef(fit))), "gradient")
  G <- attr(do.call(model, c(new[c("a", "b")], coef(fit))), "gradient")
  line <- lm(c(residuals(fit)) ~ J - 1, weights = d$u)  # the curve's sandwich is that of its tangent plane
  kinds <- list(list(list(), vcov(fit)), list(list(se = "hc1"), vcovHC(line, "HC1")), list(list(se = "hc3"), vcovHC(line, "HC3")),
                list(list(se = "hac", lags = 3), NeweyWest(line, 3, order.by = d$day, prewhite = FALSE)),
                list(list(cluster = "site", se = "hc1"), vcovCL(line, d$site, "HC0")))
  for (kind in kinds) curves[[length(curves) + 1]] <- list(
    options = c(list(curve = deparse(f)), weights = weights, kind[[1]]), estimate = unname(coef(fit)),
    std_error = unname(sqrt(diag(kind[[2]]))), sigma = sigma(fit), aic = AIC(fit), bic = BIC(fit),
    prediction = c(predict(fit, new)), prediction_error = sqrt(rowSums(G %*% kind[[2]] * G)))
}

splines <- lapply(c("y ~ ns(a, 4) + g", "y ~ bs(a, 6) + ns(b, 2)", "y ~ ns(a, 3) * g"), function(f) {
  fit <- lm(f, d)
  list(formula = f, sigma = sigma(fit), aic = AIC(fit), bounds = unname(predict(fit, new[2:4, ], interval = "prediction")))
})

d$wave <- d$y + 2 * sin(2 * d$a)
smooths <- lapply(list(list("wave", "ols", gaussian), list("count", "poisson", quasipoisson), list("event", "logistic", binomial)), function(case) {
  fit <- gam(as.formula(paste(case[[1]], "~ s(a, bs = 'cr', k = 20) + g")), case[[3]], d, method = "REML")
  found <- predict(fit, new[2:4, ], type = "response", se.fit = TRUE)
  list(target = case[[1]], method = case[[2]], edf = summary(fit)$edf, prediction = c(found$fit), prediction_error = c(found$se.fit))
})
write_json(list(new = new, curves = curves, splines = splines, smooths = smooths), "curves.json", digits = NA, auto_unbox = TRUE)
