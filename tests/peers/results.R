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

for (type in c("gpcm", "Rasch")) {
  fit <- tight(mirt, y, 1, type, quadpts = 101)
  out[[type]] <- list(loglik = logLik(fit), items = items(fit)[, c(1, 7:9)])
}
fit <- tight(mirt, y, mirt.model("F = 1-9\nCONSTRAIN = (1-3, a1), (4-5, d1), (4-5, d2), (4-5, d3)"), "graded", quadpts = 101)
out$equal <- list(loglik = logLik(fit), items = items(fit))
fit <- tight(mirt, y, mirt.model("F1 = 1-3\nF2 = 4-9\nCOV = F1*F2"), "graded", quadpts = 41)
out$correlated <- list(loglik = logLik(fit), r = coef(fit, simplify = TRUE)$cov[2, 1], scores = scored(fit, quadpts = 61))
model <- mirt.model("G = 1-9\nCONSTRAIN = (1, a1, a2), (2, a1, a2), (3, a1, a2)\nCOV = S1*S1")
fit <- tight(bfactor, y, c(1, 1, 1, rep(NA, 6)), model, quadpts = 61)
out$testlet <- list(loglik = logLik(fit), sd = sqrt(coef(fit, simplify = TRUE)$cov[2, 2]))
fit <- tight(mirt, y, 1, "graded", covdata = data.frame(female = d$female, age = (d$age - 70) / 10), formula = ~ female + age, quadpts = 161)
out$latent <- list(loglik = logLik(fit), beta = c(coef(fit)$lr.betas)[-1])
pars <- mirt(y, mirt.model("F = 1-9\nMEAN = F\nCOV = F*F"), "graded", pars = "values")
pars[pars$item %in% c("i8", "i9"), c("value", "est")] <- list(c(1.5, 2, 0.5, -1), FALSE)
fit <- tight(mirt, y, mirt.model("F = 1-9\nMEAN = F\nCOV = F*F"), "graded", pars = pars, quadpts = 161)
out$fixed <- list(loglik = logLik(fit), items = items(fit))

complete <- na.omit(y)
fit <- tight(mirt, complete, 1, "graded", quadpts = 101)
sums <- fscores(fit, "EAPsum", full.scores = FALSE, quadpts = 101, verbose = FALSE)
out$checks <- list(c2 = unlist(M2(fit, type = "C2", quadpts = 101)[c("M2", "df")]), sums = unname(as.matrix(sums[2:3])),
  ld = abs(residuals(fit, "LD", verbose = FALSE)[2:9, 1]), q3 = residuals(fit, "Q3", verbose = FALSE)[2:9, 1],
  s_x2 = itemfit(fit, mincell = 1)$S_X2, modes = sapply(c("MAP", "ML", "WLE"), function(m) fscores(fit, m)[1:20]))
groups <- function(shared) logLik(tight(multipleGroup, y, 1, factor(d$group), itemtype = "graded", quadpts = 101,
  invariance = c(names(y)[shared], "free_means", "free_var")))
out$lrt <- list(chisq = 2 * (c(groups(2:9), groups(1:8)) - groups(1:9)))
r2 <- function(f) summary(lm(f, d, weights = w))$r.squared
out$validity <- list(r2 = sapply(c(score ~ factor(group), score ~ matching + psu, score ~ factor(group) + matching + psu,
  score ~ factor(group) + psu, score ~ factor(group) + age, score ~ factor(group) + age + matching + psu), r2))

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
