# Write results.json: what established R packages give on simulated.csv. Run it in this folder.
# Needs mirt, ordinal, survey, quantreg and jsonlite.
suppressMessages({library(mirt); library(ordinal); library(survey); library(quantreg)})
d <- read.csv("simulated.csv")
d$w <- d$w / mean(d$w)
y <- d[paste0("i", 1:9)]
out <- list(versions = sapply(c("mirt", "ordinal", "survey", "quantreg"),
  function(p) as.character(packageVersion(p)), simplify = FALSE))

tight <- function(f, ...) f(..., TOL = 1e-8, verbose = FALSE, technical = list(NCYCLES = 20000))
scored <- function(fit, ...) unname(fscores(fit, full.scores.SE = TRUE, ...)[1:20, ])
items <- function(fit) unname(coef(fit, simplify = TRUE)$items)

fit <- tight(mirt, y, 1, "graded", SE = TRUE, quadpts = 101)
out$graded <- list(loglik = logLik(fit), items = items(fit), scores = scored(fit, quadpts = 101),
  se = unname(t(sapply(coef(fit, printSE = TRUE)[1:9], function(m) m["SE", ]))),
  information = testinfo(fit, matrix(-2:2)))
fit <- tight(mirt, y, 1, "graded", survey.weights = d$w, quadpts = 101)
out$weighted <- list(loglik = logLik(fit), items = items(fit))
fit <- tight(multipleGroup, y, 1, factor(d$group), itemtype = "graded", quadpts = 101,
  invariance = c(names(y)[1:8], "free_means", "free_var"))
each <- unname(coef(fit, simplify = TRUE))
out$groups <- list(loglik = logLik(fit), last_item = t(sapply(each, function(g) unname(g$items[9, ]))),
  mean = sapply(each, function(g) g$means), variance = sapply(each, function(g) g$cov))
fit <- tight(bfactor, y, c(1, 1, 1, 2, 2, 2, NA, NA, NA), quadpts = 41)
out$bifactor <- list(loglik = logLik(fit), items = items(fit))

s <- transform(subset(d, !is.na(i9)), item = factor(i9), group = factor(group))
out$logistic <- list(loglik = sapply(c(item ~ matching, item ~ matching + group, item ~ matching * group),
  function(f) as.numeric(logLik(clm(f, data = s)))))
design <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = s)
fit <- svyolr(item ~ matching * group, design, control = list(reltol = 1e-14))
out$survey <- list(coefficients = unname(coef(fit)[1:5]), se = unname(SE(fit)[1:5]), df = degf(design),
  chisq = drop(coef(fit)[2:5] %*% solve(vcov(fit)[2:5, 2:5], coef(fit)[2:5])))

fit <- lm(score ~ age + female, d, weights = w)
out$regression <- list(coefficients = unname(coef(fit)), sigma = sigma(fit))
out$quantile <- list(loss = sapply(1:99 / 100, function(tau) {
  r <- d$score - predict(suppressWarnings(rq(score ~ age + female, tau, d, weights = w)), d)
  sum(d$w * r * (tau - (r < 0)))
}))
fit <- clm(factor(score) ~ age + female, scale = ~female, link = "probit", data = d, weights = w)
out$probit <- list(loglik = as.numeric(logLik(fit)), mean = unname(fit$beta), spread = unname(fit$zeta))

writeLines(jsonlite::toJSON(out, auto_unbox = TRUE, digits = 8, pretty = TRUE), "results.json")
