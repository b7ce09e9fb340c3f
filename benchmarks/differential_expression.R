# Usage: Rscript differential_expression.R FOLDER DESIGN METHOD...
# For each N.counts.csv (samples x features) and N.samples.csv, writes N.METHOD.csv with the calls for x: 1, -1 or 0.
arguments <- commandArgs(TRUE)
design <- as.formula(arguments[2])
called <- function(change, p) sign(change) * (!is.na(p) & p.adjust(p, "BH") < 0.1)
quasi_likelihood <- function(y, samples) {
  matrix <- model.matrix(design, samples)
  table <- edgeR::glmQLFTest(edgeR::glmQLFit(edgeR::estimateDisp(y, matrix), matrix), coef = "x")$table
  called(table$logFC, table$PValue)
}
methods <- list(
  edger = function(counts, samples) quasi_likelihood(edgeR::calcNormFactors(edgeR::DGEList(counts)), samples),
  edger_ours = function(counts, samples) {
    quasi_likelihood(edgeR::DGEList(counts, norm.factors = samples$wrench_composition_factor), samples)
  },
  voom = function(counts, samples) {
    matrix <- model.matrix(design, samples)
    fit <- limma::eBayes(limma::lmFit(limma::voom(edgeR::calcNormFactors(edgeR::DGEList(counts)), matrix), matrix))
    called(fit$coefficients[, "x"], fit$p.value[, "x"])
  },
  linda = function(counts, samples) {
    table <- MicrobiomeStat::linda(counts, samples, arguments[2], verbose = FALSE)$output$x[rownames(counts), ]
    called(table$log2FoldChange, table$pvalue)
  }
)
for (path in list.files(arguments[1], "counts.csv$", full.names = TRUE)) {
  counts <- t(read.csv(path, header = FALSE))
  samples <- read.csv(sub("counts.csv", "samples.csv", path), stringsAsFactors = TRUE)
  colnames(counts) <- rownames(samples)
  for (name in arguments[-(1:2)]) {
    calls <- suppressMessages(suppressWarnings(methods[[name]](counts, samples)))
    write(replace(calls, is.na(calls), 0), sub("counts.csv", paste0(name, ".csv"), path), 1)
  }
}
