# Runs Bioconductor's Wrench for r_wrench.py: Rscript run_wrench.R FOLDER
# Reads counts.mtx (cells x genes), groups.txt and settings.csv there, and writes its results as *.out.csv.
suppressPackageStartupMessages(library(Wrench))
setwd(commandArgs(trailingOnly = TRUE)[1])

# Wrench takes a residual of rounding error for a real variance. Tell it that there is none.
variances <- Wrench:::.gets2
exact <- function(...) {
  fit <- limma::lmFit(...)
  fit$sigma[which(fit$sigma < 1e-8)] <- 0
  fit
}
environment(variances) <- list2env(list(lmFit = exact), parent = asNamespace("Wrench"))
assignInNamespace(".gets2", variances, "Wrench")

counts <- t(as.matrix(Matrix::readMM("counts.mtx")))
dimnames(counts) <- list(paste0("gene", seq_len(nrow(counts))), paste0("cell", seq_len(ncol(counts))))
groups <- readLines("groups.txt")
settings <- read.csv("settings.csv", row.names = 1)
switches <- c("ebcf", "z.adj", "phi.adj", "detrend")
settings[switches] <- lapply(settings[switches], as.logical)

# With ebcf = FALSE, Wrench's W2 stops for want of this variable. Unshrunken ratios have no prior variance to add.
s2thetag <- numeric(length(unique(groups)))

# The fits of variances and hurdles are the slow part, and no setting changes them, so each is made once.
once <- function(name) {
  fit <- get(name, asNamespace("Wrench"))
  result <- NULL
  assignInNamespace(name, function(...) if (is.null(result)) result <<- fit(...) else result, "Wrench")
}
once(".gets2")
once(".getHurdle")

runs <- lapply(seq_len(nrow(settings)), function(row) {
  run <- suppressWarnings(do.call(wrench, c(list(counts, groups), as.list(settings[row, ]))))
  if (rownames(settings)[row] == "w2_default") {
    deepest <- which.max(colSums(counts))
    genes <- with(run$others, data.frame(reference = qref, variance = s2, zero_chance_in_deepest = pi0[, deepest]))
    write.csv(genes, "genes.out.csv", row.names = FALSE)
    write.csv(with(run$others, data.frame(theta = thetag, eta_squared = s2thetag)), "groups.out.csv", row.names = FALSE)
  }
  run$ccf
})
write.csv(setNames(data.frame(runs), rownames(settings)), "factors.out.csv", row.names = FALSE)
