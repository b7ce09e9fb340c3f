# Usage: Rscript differential_questions.R FOLDER DESIGN LEAST_CHANGE
# Tests the combinations of coefficients in weights.csv on each N.counts.csv (samples x features), with TMM and voom.
arguments <- commandArgs(TRUE)
weights <- as.matrix(read.csv(file.path(arguments[1], "weights.csv"), header = FALSE))
least <- as.numeric(arguments[3])
for (path in list.files(arguments[1], "counts.csv$", full.names = TRUE)) {
  counts <- edgeR::calcNormFactors(edgeR::DGEList(t(read.csv(path, header = FALSE))))
  design <- model.matrix(as.formula(arguments[2]), read.csv(sub("counts.csv", "samples.csv", path)))
  rownames(weights) <- colnames(design)
  fit <- limma::contrasts.fit(limma::lmFit(limma::voom(counts, design), design), weights)
  fit <- if (least > 0) limma::treat(fit, lfc = least) else limma::eBayes(fit)
  table <- if (ncol(weights) > 1) cbind(fit$F, fit$F.p.value) else cbind(fit$t, fit$p.value)
  write.table(table, sub("counts.csv", "voom.csv", path), sep = ",", row.names = FALSE, col.names = c("statistic", "p"))
}
