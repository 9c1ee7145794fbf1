# Writes clusters.csv, which is simulated, and clusters.json: clubSandwich's jackknife and its degrees of freedom.
# In this folder: Rscript clusters.R
suppressMessages(for (name in c("clubSandwich", "jsonlite")) library(name, character.only = TRUE))
set.seed(1)
d <- data.frame(site = rep(1:36, each = 4))
d$arm <- cut(d$site, c(0, 3, 8, 18, 36), labels = c("a", "b", "c", "d"))
d$x <- round(rnorm(nrow(d)) + rnorm(36)[d$site], 3)
d$y <- round(d$x / 2 + rnorm(nrow(d)) + rnorm(36)[d$site], 3)
write.csv(d, "clusters.csv", row.names = FALSE, quote = FALSE)
figures <- function(formula) {
  fit <- lm(formula, d)
  # CR3 lacks the jackknife's factor (G - 1) / G, which changes no degrees of freedom.
  v <- vcovCR(fit, d$site, type = "CR3")
  each <- coef_test(fit, v, test = "Satterthwaite")
  arms <- Wald_test(fit, constrain_zero("arm", reg_ex = TRUE), v, test = "HTZ")
  list(std_error = each$SE * sqrt(35 / 36), df = each$df_Satt, arm_f = arms$Fstat * 36 / 35, arm_df = arms$df_denom)
}
write_json(list(arms = figures(y ~ arm), slope = figures(y ~ arm + x)), "clusters.json", digits = 12, auto_unbox = TRUE)
