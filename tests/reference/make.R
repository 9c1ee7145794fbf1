# Writes figures.json: R's answers for table.csv, which is generated data. In this folder: Rscript make.R
suppressMessages(for (name in c("MASS", "sandwich", "quantreg", "nnet", "brglm2", "glmnet", "lmtest", "car", "jsonlite"))
  library(name, character.only = TRUE))
options(warn = -1)
d <- read.csv("table.csv", stringsAsFactors = TRUE)
d$day <- as.Date(d$day)
n <- nrow(d)
X <- model.matrix(~ a + b + g + c, d)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
cases <- list()
keep <- function(case) cases[[length(cases) + 1]] <<- case
add <- function(options, ...) {
  case <- list(options = options, ...)
  only_errors <- function(options) list(options = options, coefficients = case$coefficients[c("estimate", "std_error")])
  # The jackknife's degrees of freedom are in clusters.R.
  if (!is.null(options[["cluster"]]) && !identical(options[["se"]], "hc1")) return(keep(only_errors(options)))
  # Where the family's variance is in doubt, hc3 is the default, and R's own errors have to be asked for.
  is_generalised <- isTRUE(options$method %in% c("logistic", "probit", "cloglog", "poisson", "gamma", "negbin", "ordinal", "softmax"))
  is_in_doubt <- is_generalised && (!is.null(options$weights) || options$method == "poisson" || isTRUE(grepl("cbind", options$formula)))
  if (is_in_doubt && identical(options[["se"]], "hc3")) keep(only_errors(options[names(options) != "se"]))
  if (is_in_doubt && is.null(options[["se"]])) case$options$se <- "classical"
  keep(case)
}

wald <- function(beta, V, df) {
  beta <- unname(beta); se <- unname(sqrt(diag(V))); margin <- qt(0.975, df) * se
  list(estimate = beta, std_error = se, statistic = beta / se, p_value = 2 * pt(-abs(beta / se), df),
       conf_low = beta - margin, conf_high = beta + margin)
}
jackknife <- function(moves) (nrow(moves) - 1) / nrow(moves) * crossprod(moves)
kinds <- list(hc1 = list(se = "hc1"), hc3 = list(se = "hc3"), hac = list(se = "hac"),
              cluster = list(cluster = "block", se = "hc1"), few = list(cluster = "site", se = "hc1"),
              jackknife = list(cluster = "site"), many = list(cluster = "block", se = "hc3"))
cluster_df <- function(kind, df) if (is.null(kinds[[kind]]$cluster)) df else length(unique(d[[kinds[[kind]]$cluster]])) - 1

# lm and glm: the sandwich package, and refits without each cluster (one Newton step, for a glm).
by_package <- function(fit, kind, refit) {
  moves <- function(groups) t(sapply(unique(groups), function(g) coef(refit(groups != g)) - coef(fit)))
  switch(kind, hc1 = vcovHC(fit, "HC1"), hc3 = vcovHC(fit, "HC3"),
    hac = NeweyWest(fit, lag = 4, order.by = d$day, prewhite = FALSE),
    cluster = vcovCL(fit, d$block), few = vcovCL(fit, d$site),
    jackknife = jackknife(moves(d$site)), many = jackknife(moves(d$block)))
}
# Other models: the definitions, from each row's score (a row of S) and information (an item of H).
by_definition <- function(S, H, kind) {
  total <- Reduce(`+`, H); B <- solve(total)
  moves <- function(groups) t(sapply(unique(groups), function(g)
    solve(total - Reduce(`+`, H[groups == g]), colSums(S[groups == g, , drop = FALSE]))))
  clustered <- function(groups) { G <- length(unique(groups)); G / (G - 1) * B %*% crossprod(rowsum(S, groups)) %*% B }
  switch(kind, hc1 = n / (n - ncol(S)) * B %*% crossprod(S) %*% B, hc3 = crossprod(moves(1:n)),
    hac = { T <- S[order(d$day), ]; B %*% t(T) %*% pmax(1 - abs(outer(1:n, 1:n, "-")) / 5, 0) %*% T %*% B },
    cluster = clustered(d$block), few = clustered(d$site),
    jackknife = jackknife(moves(d$site)), many = jackknife(moves(d$block)))
}
add_definitions <- function(options, beta, S, H, df)
  for (kind in names(kinds)) add(c(options, kinds[[kind]]), coefficients = wald(beta, by_definition(S, H, kind), cluster_df(kind, df)))
outer_rows <- function(weights) lapply(1:n, function(i) weights[i] * tcrossprod(X[i, ]))
influential <- function(fit) {
  top <- order(-cooks.distance(fit))[1:5]
  list(line = top + 1, cooks_distance = unname(cooks.distance(fit)[top]), leverage = unname(hatvalues(fit)[top]))
}
criteria <- function(fit) list(log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit), deviance = deviance(fit))
first <- d[1:3, ]
with_ratios <- function(table) c(table, list(ratio = exp(table$estimate), ratio_low = exp(table$conf_low), ratio_high = exp(table$conf_high)))
mean_ends <- function(fit) {
  link <- predict(fit, first, se.fit = TRUE)
  unname(family(fit)$linkinv(link$fit + outer(link$se.fit, c(0, -1, 1) * qnorm(0.975))))
}

for (weighted in c(FALSE, TRUE)) {
  d$u <- if (weighted) d$w else rep(1, n)
  base <- function(target, method) c(list(target = target, features = "a,b,g,c", method = method), if (weighted) list(weights = "w"))

  fit <- lm(y ~ a + b + g + c, d, weights = u); s <- summary(fit)
  ends <- function(interval) unname(predict(fit, first, interval = interval, weights = d$u[1:3]))
  add(base("y", "ols"), coefficients = wald(coef(fit), vcov(fit), n - 6), influential = influential(fit),
      confidence = ends("confidence"), prediction = ends("prediction"),
      metrics = c(criteria(fit), r2 = s$r.squared, adj_r2 = s$adj.r.squared, sigma = s$sigma, f_statistic = s$fstatistic[[1]],
                  f_p_value = pf(s$fstatistic[[1]], 5, n - 6, lower.tail = FALSE)))
  for (kind in names(kinds)) {
    V <- by_package(fit, kind, function(rows) lm(y ~ a + b + g + c, d[rows, ], weights = u)); df <- cluster_df(kind, n - 6)
    f <- drop(coef(fit)[-1] %*% solve(V[-1, -1], coef(fit)[-1])) / 5
    add(c(base("y", "ols"), kinds[[kind]]), coefficients = wald(coef(fit), V, df),
        metrics = list(f_statistic = f, f_p_value = pf(f, 5, df, lower.tail = FALSE)))
  }

  for (model in list(list("event", "logistic", binomial()), list("event", "probit", binomial("probit")),
                     list("event", "cloglog", binomial("cloglog")),
                     list("count", "poisson", poisson()), list("size", "gamma", Gamma("log")))) {
    options <- base(model[[1]], model[[2]]); family <- model[[3]]; formula <- reformulate(c("a", "b", "g", "c"), model[[1]])
    fit <- glm(formula, family, d, weights = u, control = exact)
    fit <- glm(formula, family, d, weights = u, control = exact, start = coef(fit))
    df <- if (model[[2]] == "gamma") n - 6 else Inf
    ends <- function(fit, df) {
      link <- predict(fit, first, se.fit = TRUE)
      unname(family$linkinv(link$fit + outer(link$se.fit, c(0, -1, 1) * qt(0.975, df))))
    }
    metrics <- criteria(fit)
    if (weighted && model[[1]] == "event") metrics <- metrics["deviance"] # R rounds the weights to counts
    if (model[[1]] != "event") metrics$dispersion <- sum(residuals(fit, "pearson")^2) / (n - 6)
    if (model[[2]] == "poisson") {
      quasi <- glm(formula, quasipoisson(), d, weights = u, control = exact, start = coef(fit))
      add(c(options, se = "quasi"), coefficients = wald(coef(quasi), vcov(quasi), n - 6), influential = influential(quasi), confidence = ends(quasi, n - 6))
      add(c(options, se = "classical"), coefficients = wald(coef(fit), vcov(fit), df), metrics = metrics, confidence = ends(fit, df))
    } else if (model[[2]] == "gamma") {
      add(options, coefficients = wald(coef(fit), vcov(fit), df), metrics = metrics, influential = influential(fit), confidence = ends(fit, df))
    } else add(options, coefficients = wald(coef(fit), vcov(fit), df), metrics = metrics, influential = influential(fit))
    one_step <- function(rows) glm(formula, family, d[rows, ], weights = u, start = coef(fit), control = glm.control(maxit = 1))
    for (kind in names(kinds))
      add(c(options, kinds[[kind]]), coefficients = wald(coef(fit), by_package(fit, kind, one_step), cluster_df(kind, df)))
    if (model[[2]] %in% c("logistic", "poisson")) {
      firth <- glm(formula, family, d, weights = u / mean(u), method = brglmFit, type = "AS_mean", epsilon = 1e-12, maxit = 500)
      stopifnot(firth$converged)
      add(c(options, penalty = "firth", se = "classical"), coefficients = wald(coef(firth), vcov(firth) / mean(d$u), Inf))
    }
  }

  fit <- glm.nb(count ~ a + b + g + c, d, weights = u, control = exact); options <- base("count", "negbin")
  add(options, coefficients = with_ratios(wald(coef(fit), vcov(fit), Inf)), influential = influential(fit),
      metrics = c(criteria(fit), theta = fit$theta), confidence = mean_ends(fit))
  mu <- fitted(fit); shrunk <- d$u / (1 + mu / fit$theta)
  add_definitions(options, coef(fit), shrunk * (d$count - mu) * X, outer_rows(shrunk * mu), Inf)

  # polr stops a few digits short, so Newton's method finishes, on derivatives of the textbook likelihood.
  fit <- polr(ordered(kind, c("lo", "mid", "hi")) ~ a + b + g + c, d, weights = u, control = list(reltol = 1e-15, maxit = 5000))
  beta <- c(coef(fit), fit$zeta); rank <- match(d$kind, c("lo", "mid", "hi"))
  upper <- cbind(-X[, -1], rank == 1, rank == 2); lower <- cbind(-X[, -1], rank == 2, rank == 3)
  row_loss <- deriv3(~ -log(1 / (1 + exp(-top)) - 1 / (1 + exp(-bottom))), c("top", "bottom"), function(top, bottom) NULL)
  for (round in 1:4) {
    at <- row_loss(drop(upper %*% beta) + 60 * (rank == 3), drop(lower %*% beta) - 60 * (rank == 1))
    S <- -d$u * (attr(at, "gradient")[, 1] * upper + attr(at, "gradient")[, 2] * lower)
    H <- lapply(1:n, function(i) { J <- rbind(upper[i, ], lower[i, ]); d$u[i] * t(J) %*% attr(at, "hessian")[i, , ] %*% J })
    beta <- beta + solve(Reduce(`+`, H), colSums(S))
  }
  stopifnot(all.equal(unname(beta), unname(c(coef(fit), fit$zeta)), tolerance = 2e-3))
  options <- c(base("kind", "ordinal"), classes = "lo,mid,hi")
  add(options, coefficients = wald(beta, solve(Reduce(`+`, H)), Inf), metrics = list(deviance = deviance(fit), aic = AIC(fit)),
      probabilities = unname(predict(fit, first, type = "probs")))
  add_definitions(options, beta, S, H, Inf)

  fit <- multinom(kind ~ a + b + g + c, d, weights = u, reltol = 1e-16, maxit = 5000, trace = FALSE)
  beta <- as.vector(t(coef(fit))); members <- model.matrix(~ kind, d)[, -1]
  for (round in 1:3) { # nnet stops a few digits short
    odds <- exp(X %*% matrix(beta, 6)); P <- odds / (1 + rowSums(odds))
    S <- t(sapply(1:n, function(i) d$u[i] * kronecker(members[i, ] - P[i, ], X[i, ])))
    H <- lapply(1:n, function(i) d$u[i] * kronecker(diag(P[i, ]) - tcrossprod(P[i, ]), tcrossprod(X[i, ])))
    beta <- beta + solve(Reduce(`+`, H), colSums(S))
  }
  add(base("kind", "softmax"), coefficients = wald(beta, solve(Reduce(`+`, H)), Inf), metrics = list(deviance = deviance(fit), aic = AIC(fit)))
  add_definitions(base("kind", "softmax"), beta, S, H, Inf)
  firth <- brmultinom(kind ~ a + b + g + c, d, weights = u / mean(u), type = "AS_mean", epsilon = 1e-12, maxit = 500)
  add(c(base("kind", "softmax"), penalty = "firth"), coefficients = list(estimate = as.vector(t(coef(firth)))))

  fit <- rlm(y ~ a + b + g + c, d, weights = u, acc = 1e-14, maxit = 500)
  add(base("y", "huber"), coefficients = wald(coef(fit), vcov(fit), n - 6))
  r <- drop(sqrt(d$u) * (d$y - X %*% coef(fit))); k <- 1.345 * fit$s
  add_definitions(base("y", "huber"), coef(fit), sqrt(d$u) * pmin(pmax(r, -k), k) * X, outer_rows(d$u * (abs(r) <= k)), n - 6)

  for (q in c(0.37, 0.8)) {
    fit <- rq(y ~ a + b + g + c, q, d, weights = u); options <- c(base("y", "quantile"), quantile = q)
    r <- drop(d$u * (d$y - X %*% coef(fit))); r[abs(r) < 1e-10] <- 0
    add(options, coefficients = wald(coef(fit), summary(fit, se = "ker", covariance = TRUE)$cov, n - 6),
        metrics = list(pinball = sum(r * (q - (r < 0))) / sum(d$u)))
    span <- bandwidth.rq(q, n); h <- (qnorm(q + span) - qnorm(q - span)) * min(sd(r), IQR(r) / 1.34)
    if (q == 0.8) add_definitions(options, coef(fit), d$u * (q - (r < 0)) * X, outer_rows(d$u^2 * dnorm(r / h) / h), n - 6)
  }

  fit <- glmnet(X[, -1], d$y, weights = d$u, lambda = 0.05, thresh = 1e-22)
  add(c(base("y", "lasso"), lambda_ = 0.05), coefficients = list(estimate = as.vector(coef(fit))))
}

usual <- list(target = "y", features = "a,b,g,c")
add(c(usual, method = "ridge", lambda_ = 7), coefficients = list(estimate = unname(coef(lm.ridge(y ~ a + b + g + c, d, lambda = 7)))))
fit <- lm(y ~ a + b + g + c, d)
add(c(usual, se = "hac", lags = 11), coefficients = wald(coef(fit), NeweyWest(fit, lag = 11, order.by = d$day, prewhite = FALSE), n - 6))
add(c(usual, se = "hac", order_by = "site", lags = 2), # rows that share a moment
    coefficients = wald(coef(fit), vcovPL(fit, cluster = 1:n, order.by = d$site, lag = 2, adjust = FALSE), 11))
fit <- lm(y ~ a + b + c, d)
add(list(target = "y", features = "a,b,c"), diagnostics = list(vif = as.list(vif(fit)), durbin_watson = dwtest(fit)$statistic[[1]],
    breusch_pagan = list(statistic = bptest(fit)$statistic[[1]], p_value = bptest(fit)$p.value[[1]])))
fit <- rlm(y ~ a + b + g + c, d, acc = 1e-14, maxit = 500)
add(c(usual, method = "huber", cluster = "block", se = "hc1"), coefficients = wald(coef(fit), vcovCL(fit, d$block, type = "HC0"), 39))

for (text in c("y ~ g * h", "y ~ g:h", "y ~ g / a", "y ~ 0 + g + h", "y ~ a:g + a:h", "y ~ g:h + g:event", "y ~ (a + g + h)^2",
               "y ~ (a + g + h)^3 - g:h", "y ~ g * a - 1", "y ~ a + g + a:g:h", "y ~ h + g:h + a:b")) {
  fit <- lm(as.formula(text), d)
  add(list(formula = text), metrics = c(criteria(fit), r2 = summary(fit)$r.squared), terms = length(coef(fit)))
}

for (link in c("logit", "probit", "cloglog")) {
  formula <- cbind(wins, trials - wins) ~ a + b + g + c
  fit <- glm(formula, binomial(link), d, control = exact); fit <- update(fit, start = coef(fit))
  options <- list(formula = deparse(formula), method = c(logit = "logistic", probit = "probit", cloglog = "cloglog")[[link]])
  table <- wald(coef(fit), vcov(fit), Inf)
  add(options, coefficients = if (link == "logit") with_ratios(table) else table, confidence = mean_ends(fit),
      metrics = c(criteria(fit), dispersion = sum(residuals(fit, "pearson")^2) / (n - 6)))
  quasi <- update(fit, family = quasibinomial(link))
  add(c(options, se = "quasi"), coefficients = wald(coef(quasi), vcov(quasi), n - 6), influential = influential(quasi))
  one_step <- function(rows) glm(formula, binomial(link), d[rows, ], start = coef(fit), control = glm.control(maxit = 1))
  for (kind in names(kinds)) add(c(options, kinds[[kind]]), coefficients = wald(coef(fit), by_package(fit, kind, one_step), cluster_df(kind, Inf)))
}
firth <- glm(cbind(wins, trials - wins) ~ a + g, binomial, d, method = brglmFit, type = "AS_mean", epsilon = 1e-12)
add(list(formula = "I(wins / trials) ~ a + g", method = "logistic", weights = "trials", penalty = "firth"),
    coefficients = wald(coef(firth), vcov(firth), Inf))

# Offsets.
fit <- lm(y ~ a + g + offset(2 * w), d); options <- list(formula = "y ~ a + g + offset(2 * w)")
add(options, coefficients = wald(coef(fit), vcov(fit), n - 4), metrics = c(criteria(fit), sigma = sigma(fit)),
    influential = influential(fit), prediction = unname(predict(fit, first, interval = "prediction")))
add(c(options, se = "hc3"), coefficients = wald(coef(fit), vcovHC(fit, "HC3"), n - 4))
fit <- rlm(I(y - 2 * w) ~ a + g, d, acc = 1e-14, maxit = 500)
add(c(options, method = "huber"), coefficients = wald(coef(fit), vcov(fit), n - 4))
add(c(options, method = "quantile", quantile = 0.37), coefficients = list(estimate = unname(coef(rq(I(y - 2 * w) ~ a + g, 0.37, d)))))
add(c(options, method = "ridge", lambda_ = 7), coefficients = list(estimate = unname(coef(lm.ridge(I(y - 2 * w) ~ a + g, d, lambda = 7)))))
options <- list(target = "count", features = "a,g", exposure = "w")
fit <- glm(count ~ a + g + offset(log(w)), poisson, d, control = exact)
add(c(options, se = "classical"), coefficients = with_ratios(wald(coef(fit), vcov(fit), Inf)), metrics = criteria(fit), confidence = mean_ends(fit))
add(c(options, cluster = "block", se = "hc1"), coefficients = wald(coef(fit), vcovCL(fit, d$block), 39))
fit <- glm.nb(count ~ a + g + offset(log(w)), d, control = exact)
add(c(options, method = "negbin"), coefficients = wald(coef(fit), vcov(fit), Inf), metrics = c(criteria(fit), theta = fit$theta))
add(c(options, method = "negbin", cluster = "block", se = "hc1"), coefficients = wald(coef(fit), vcovCL(fit, d$block), 39))
fit <- glm(event ~ a + g + offset(w), binomial, d, control = exact)
add(list(formula = "event ~ a + g + offset(w)"), coefficients = with_ratios(wald(coef(fit), vcov(fit), Inf)), metrics = criteria(fit))
fit <- polr(ordered(kind, c("lo", "mid", "hi")) ~ a + g + offset(w), d, control = list(reltol = 1e-15, maxit = 5000))
add(list(formula = "kind ~ a + g + offset(w)", method = "ordinal", classes = "lo,mid,hi"), metrics = list(aic = AIC(fit)))

# Chosen orders, functions and weights.
fit <- lm(y ~ a * relevel(g, "r"), d)
add(list(formula = "y ~ a * g", reference = "g=r"), coefficients = wald(coef(fit), vcov(fit), n - 6))
fit <- glm(relevel(event, "yes") ~ a, binomial, d, control = exact)
add(list(formula = "event ~ a", classes = "yes,no"), coefficients = wald(coef(fit), vcov(fit), Inf))
fit <- glm(I(y > 10.5) ~ a, binomial, d, control = exact)
add(list(formula = "I(y > 10.5) ~ a"), coefficients = wald(coef(fit), vcov(fit), Inf))
for (text in c("y ~ sin(2 * pi * w) + cos(a) + tan(c) + atan(b) + abs(a)", "y ~ log2(w) + log10(b) + log1p(count) + factor(site)",
               "y ~ I(a > 0):w", "y ~ 0 + I(a > 0)",
               'y ~ I(a > 0) + I(site <= 3) + I(g == "q") + I(h != g_level) + I(day >= "2024-03-01") + I(w * (count != 2))')) {
  text <- sub("g_level", dQuote(d$h[1], FALSE), text); fit <- lm(as.formula(text), d, weights = 1 / w^2)
  add(list(formula = text, weights = "1/w^2"), coefficients = wald(coef(fit), vcov(fit), fit$df.residual), metrics = criteria(fit))
}

searches <- list()
for (model in list(list("y", "ols"), list("event", "probit"), list("count", "negbin"), list("kind", "ordinal"),
                   list("cbind(wins, trials - wins)", "logistic")))
  for (direction in c("forward", "backward")) {
    whole <- paste(model[[1]], "~ (a + g + w + h)^2"); start <- as.formula(if (direction == "forward") paste(model[[1]], "~ 1") else whole)
    e <- transform(d, kind = ordered(kind, c("lo", "mid", "hi")))
    fit <- switch(model[[2]], ols = lm(start, e), probit = glm(start, binomial("probit"), e), negbin = glm.nb(start, e),
                  ordinal = polr(start, e), logistic = glm(start, binomial, e))
    found <- stepAIC(fit, list(upper = ~ (a + g + w + h)^2, lower = ~ 1), direction = direction, trace = 0)
    searches[[length(searches) + 1]] <- list(terms = I(labels(terms(found))), options = c(list(formula = whole, method = model[[2]],
      strategy = direction, criterion = "aic"), if (model[[2]] == "ordinal") list(classes = "lo,mid,hi")))
  }
for (model in list(list("y", "ols", gaussian()), list("event", "logistic", binomial()), list("size", "gamma", Gamma("log"))))
  for (direction in c("forward", "backward")) for (criterion in c("aic", "bic")) {
    columns <- c("a", "b", "c", "g", "w", "site", "h")
    start <- glm(reformulate(if (direction == "forward") "1" else columns, model[[1]]), model[[3]], d)
    found <- step(start, reformulate(columns), direction = direction, k = if (criterion == "aic") 2 else log(n), trace = 0)
    searches[[length(searches) + 1]] <- list(terms = I(labels(terms(found))), options = list(target = model[[1]],
      features = columns, method = model[[2]], strategy = direction, criterion = criterion))
  }

lines <- function(items) paste0("[\n", paste(sapply(items, toJSON, auto_unbox = TRUE, digits = I(11)), collapse = ",\n"), "\n]")
writeLines(sprintf('{"fits": %s,\n"searches": %s}', lines(cases), lines(searches)), "figures.json")
