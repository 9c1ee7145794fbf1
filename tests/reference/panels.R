# Writes panels.json: fixest's figures for panel.csv, which is simulated and unbalanced. Each shop shares its workers
# with only a third of the shops, and each worker has one region. In this folder: Rscript panels.R
suppressMessages(for (name in c("fixest", "jsonlite")) library(name, character.only = TRUE))
setFixest_notes(FALSE)
d <- read.csv("panel.csv")
errors <- list(list(list(se = "classical"), "iid"), list(list(se = "hc1"), "hetero"), list(list(cluster = "batch", se = "hc1"), ~batch),
               list(list(se = "hac", order_by = "year", lags = 2), DK(2) ~ year),
               list(list(cluster = "worker", se = "hc1"), ~worker), list(list(cluster = "region,batch", se = "hc1"), ~region + batch))
formulas <- c("y ~ x + d | worker", "y ~ x * d | worker + firm", "y ~ x + d | worker + firm + year", "y ~ x + d | worker + shop",
              "y ~ x + d | worker + firm^year", "y ~ x + d | worker + region", "y ~ x + d", "y ~ x | d ~ z1 + z2",
              "y ~ 1 | d ~ z1", "y ~ x | worker + firm | d ~ z1 + z2", "y ~ x | firm | d + d2 ~ z1 + z2 + z3", "count ~ x + d | worker + firm")
fits <- list()
for (f in formulas) for (kind in errors) for (weights in list(NULL, "w")) {
  is_count <- startsWith(f, "count")
  is_dependent <- grepl("shop|region", f)  # fixest counts such effects rightly only when asked, and not in clusters
  if ((is_dependent && !is.null(kind[[1]]$cluster)) || (is_count && identical(kind[[2]], "iid"))) next
  if (!is.null(kind[[1]]$lags) && (is_dependent || !grepl("\\|", f))) next
  asked <- list(as.formula(f), d, weights = if (length(weights)) ~w, vcov = kind[[2]], ssc = ssc(K.exact = is_dependent), fixef.tol = 1e-10)
  fit <- if (is_count) do.call(fepois, c(asked, glm.tol = 1e-12)) else do.call(feols, asked)
  case <- list(options = c(list(formula = f), weights = weights, kind[[1]], if (is_count) list(method = "poisson")), n = nobs(fit),
               estimate = I(unname(coef(fit))), std_error = I(as.vector(se(fit))), levels = as.list(unname(fit$fixef_sizes)),
               prediction = head(if (is_count) predict(fit, d) else d$y - resid(fit, na.rm = FALSE), 8), p_value = if (!is_count) I(as.vector(pvalue(fit))))
  case$metrics <- if (is_count) list(deviance = deviance(fit), log_likelihood = c(logLik(fit))) else
    list(sse = fit$ssr, r2 = unname(r2(fit, "r2")), within_r2 = unname(r2(fit, "wr2")))
  if (isTRUE(fit$is_iv) || isTRUE(fit$iv)) {
    case$metrics <- case$metrics["sse"]  # fixest's R² are of the second stage's residuals, not of the model's
    case$first_stage <- I(unname(sapply(fit$iv_first_stage, function(first)
      wald(summary(first, vcov = kind[[2]]), "^z", print = FALSE)$stat)))
    d$e <- resid(fit, na.rm = FALSE)  # fixest's own Sargan statistic is negative under weights
    left <- feols(as.formula(paste("e ~", sub(".*~", "", f), "+", sub("y ~ (.*)\\|.*", "\\1", f))), d, weights = if (length(weights)) d$w else 1 + 0 * d$w)
    if (grepl("z2", f)) case$sargan <- if (length(weights)) nobs(fit) * (1 - left$ssr / fit$ssr) else unname(fitstat(fit, "sargan")$sargan$stat)
  }
  fits[[length(fits) + 1]] <- Filter(length, case)
}
write_json(fits, "panels.json", digits = 12, auto_unbox = TRUE, na = "null")
