# Usage: Rscript differential_speed.R edger|lme4 FOLDER. Prints the seconds that the fits take.
arguments <- commandArgs(TRUE)
counts <- as.matrix(read.csv(file.path(arguments[2], "counts.csv"), header = FALSE))
samples <- read.csv(file.path(arguments[2], "samples.csv"), stringsAsFactors = TRUE)
if (arguments[1] == "edger") {
  suppressMessages(library(edgeR))
  design <- model.matrix(~condition, samples)
  taken <- system.time({
    y <- estimateDisp(calcNormFactors(DGEList(t(counts))), design)
    glmQLFTest(glmQLFit(y, design))
  })
} else {
  suppressMessages(library(lme4))
  logs <- log((counts + 0.5) / rowSums(counts))
  taken <- system.time(for (taxon in seq_len(ncol(logs))) {
    coef(summary(suppressMessages(lmer(logs[, taxon] ~ condition + (1 | subject), samples))))
  })
}
cat(taken[["elapsed"]])
